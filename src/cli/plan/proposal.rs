//! From the present and the manifests to a site and its edits: what rolls, and which field causes it.

use std::collections::BTreeMap;
use std::mem::take;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use pacer_core::fleet::Clusters;
use pacer_core::forecast::{Edit, Group, PoolId, Revision};
use pacer_core::model::{Cluster, ControlPlane, Pool, Site};
use pacer_core::names::FLEET;
use pacer_core::text::time;
use serde_json::json;

use super::causes::{self, Change};
use super::change::Changed;
use super::document::{Fate, Findings, OtherObject};
use super::objects::{rolls_after, set_for};
use super::prune::Prune;
use super::{Present, hosts};
use crate::capi::{Entry, Listing, Object, Snapshot, Store, kind};
use crate::manifests::class::{SOME_PLANE, SOME_TEMPLATE, Topology};
use crate::manifests::fields::differences;
use crate::manifests::{Id, Input, MACHINE_POOL, Objects, is_infrastructure_machine};
use crate::scope::Scope;

/// The revision of the extra set that shows what a pool's next set would be.
const NEXT_REVISION: u64 = u64::MAX;

#[derive(Default)]
pub struct Proposal {
    /// With the new replicas, strategies and annotations.
    pub site: Site,
    pub edits: Vec<Edit>,
    /// `None` for every Cluster.
    pub shown: Option<Clusters>,
    pub changes: BTreeMap<Group, Change>,
    /// For each Cluster, the version of each minor that a chained upgrade would go through.
    pub versions: Vec<BTreeMap<u64, String>>,
    pub objects: Vec<OtherObject>,
    pub findings: Findings,
    /// A note for each pool that goes by its own times.
    pub own_times: BTreeMap<(usize, usize), String>,
}

struct Comparison<'a> {
    changed: &'a Changed,
    start: Timestamp,
    proposal: Proposal,
}

pub fn propose(mut present: Present, inputs: &[Input], prune: Option<Prune>, start: Timestamp) -> Result<Proposal> {
    let mut findings = take(&mut present.findings);
    let changed = Changed::of(&present, inputs, prune, &mut findings)?;
    let is_offline = present.store.is_none();
    let mut site = snapshot(present.store.take(), &changed.after);
    site.clusters.retain(|cluster| present.covers(&cluster.namespace) && changed.after.contains(&id_of(cluster)));
    ensure!(!site.clusters.is_empty(), "there is no Cluster in {}", present.place);
    findings.problems.retain(|problem| present.covers(&problem.namespace));
    findings.notes.extend(site.clusters.iter().flat_map(Cluster::unreadable).map(|why| format!("{why}.")));
    let spans_namespaces = site.clusters.iter().any(|cluster| cluster.annotations.contains_key(FLEET));
    if spans_namespaces && (is_offline || !present.namespaces.is_empty()) {
        let whole = if is_offline { "give the files of the whole fleet" } else { "use -A" };
        findings
            .notes
            .push(format!("An earlier wave that is not among these Clusters could delay them: to see it, {whole}."));
    }
    if is_offline {
        findings.notes.extend(hosts::assume_enough(&mut site));
        findings.notes.extend(hosts::assume_seats(&mut site, &changed));
        findings.notes.extend(super::order::assume_domains(&mut site));
    }
    hosts::check_removed(&site, &changed, &mut findings);

    let proposal = Proposal { findings, objects: changed.other_objects(), ..Proposal::default() };
    let mut comparison = Comparison { changed: &changed, start, proposal };
    for (index, cluster) in site.clusters.iter_mut().enumerate() {
        comparison.cluster(index, cluster);
    }
    Ok(Proposal { site, ..comparison.proposal })
}

fn id_of(cluster: &Cluster) -> Id {
    Id::new(&kind::CLUSTER, &cluster.namespace, &cluster.name)
}

/// The site after the edits. Each pool gets one more set, with no replicas, to show its template.
fn snapshot(store: Option<Store>, objects: &Objects) -> Site {
    let (is_offline, mut store) = (store.is_none(), store.unwrap_or_default());
    let is_modelled = |id: &Id| id.kind != MACHINE_POOL && !is_infrastructure_machine(&id.kind);
    for (id, object) in objects.iter().filter(|(id, _)| is_modelled(id)) {
        store.put(&id.kind, Entry::of(&id.kind, object));
        if id.kind == kind::POOL {
            let next = set_for(object, &format!("{} next", id.name), NEXT_REVISION);
            store.put(&kind::SET, Entry::of(&kind::SET, &next));
        }
    }
    // Nothing more will be listed, and each kind that is marked complete may refer to further kinds.
    loop {
        let Snapshot { site, kinds } = Snapshot::of(&store, &Scope::default());
        let kinds = kinds.into_iter().chain(kind::FIXED).filter(|kind| store.listing(kind).is_none());
        let unlisted: Vec<_> =
            kinds.filter(|kind| is_offline || [kind::CLASS, SOME_TEMPLATE, SOME_PLANE].contains(kind)).collect();
        if unlisted.is_empty() {
            return site;
        }
        for kind in &unlisted {
            store.set_listing(kind, Listing::Complete);
        }
    }
}

impl Comparison<'_> {
    fn cluster(&mut self, index: usize, cluster: &mut Cluster) {
        let id = id_of(cluster);
        let version = cluster.topology.as_ref().map(|topology| topology.version.clone());
        let listed = Topology::of(&id, &self.changed.after).map(|topology| topology.versions());
        self.proposal.versions.push(listed.unwrap_or_default());
        if let Some(plane) = &mut cluster.control_plane {
            self.control_plane(index, &id, plane, version.as_deref());
        }
        for (position, pool) in cluster.pools.iter_mut().enumerate() {
            let version = version.as_deref().filter(|_| cluster.upgrade_order.contains(&pool.name));
            self.pool((index, position), &Id::new(&kind::POOL, &id.namespace, &pool.name), pool, version);
        }
    }

    /// `version` is the one that a topology will hand it.
    fn control_plane(
        &mut self,
        index: usize,
        cluster: &Id,
        plane: &mut ControlPlane,
        version: Option<&str>,
    ) -> Option<()> {
        let Changed { before, after, removed, patched } = self.changed;
        let (id, new) = after.get_key_value(&cluster.control_plane(after.get(cluster)?)?)?;
        let old = before.get(cluster).and_then(|old| before.get(&cluster.control_plane(old)?));
        let mut change = match old {
            Some(old) if !removed.contains(id) => causes::of_control_plane(id, old, new, plane, self.start),
            _ => Change::of(old, new, true),
        };
        if let Some(old) = old {
            change.causes.extend(differences("spec.controlPlaneRef.name", &json!(old.name()), &json!(id.name)));
        }
        patched.get(id).inspect(|patched| patched.add_to(&mut change));
        let is_rolled = !change.causes.is_empty();
        plane.updates_in_place &= !is_rolled;
        let is_upgraded = change.upgrade(plane.version.as_deref(), version);
        if plane.updates_in_place {
            change.in_place.append(&mut change.causes);
        }
        // The topology holds back its other changes until it hands out the version.
        if is_rolled && !is_upgraded {
            self.proposal.edits.push(Edit::ControlPlane {
                cluster: index,
                version: None,
                surges: !plane.deletes_first,
            });
        } else if old.is_none() && plane.machines.is_empty() && id.templates(new).next().is_some() {
            self.proposal.edits.push(Edit::Found { cluster: index });
        }
        self.note_schedule(new);
        self.proposal.changes.insert(Group::ControlPlane(index), change);
        Some(())
    }

    fn pool(&mut self, place: PoolId, id: &Id, pool: &mut Pool, version: Option<&str>) -> Option<()> {
        let Changed { before, after, removed, patched } = self.changed;
        let (old, new, next) = (before.get(id), after.get(id)?, pool.sets.pop_if(|set| set.revision == NEXT_REVISION)?);
        let mut change = Change::of(old, new, removed.contains(id));
        if change.fate != Fate::Removed {
            let (target, causes) = causes::of_pool(pool, new, after, self.start);
            (change.causes, change.in_place) = (causes, old.map(|old| causes::in_place(old, new)).unwrap_or_default());
            let patched = patched.get(id).filter(|patched| !patched.is_empty());
            patched.inspect(|patched| patched.add_to(&mut change));
            let (is_upgraded, template) = (change.upgrade(pool.version.as_deref(), version), Box::new(next.template));
            self.proposal.edits.extend(match target.filter(|_| patched.is_none()) {
                _ if is_upgraded && !pool.sets.is_empty() => Some(Edit::WithVersion { pool: place, template }),
                Some(set) if pool.new_set().is_some_and(|new| new.name == set) => None,
                Some(set) => Some(Edit::Pool { pool: place, to: Revision::Existing(set) }),
                None => Some(Edit::Pool { pool: place, to: Revision::New(template) }),
            });
            self.note_schedule(new);
        }
        self.proposal.changes.insert(Group::Pool(place), change);
        Some(())
    }

    fn note_schedule(&mut self, object: &Object) {
        if let Some(after) = rolls_after(object).filter(|after| *after > self.start) {
            let (name, after) = (object.name(), time(after));
            let note = format!("{name} rolls at its rollout.after. To see that, give --start {after}.");
            self.proposal.findings.notes.push(note);
        }
    }
}
