//! From the present and the manifests to a site and its edits: what rolls, and which field causes it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use pacer_core::forecast::{Edit, Group, Revision};
use pacer_core::model::{Cluster, Site};
use pacer_core::text::time;
use serde_json::json;

use super::Present;
use super::causes::{self, Change};
use super::objects::{check_size, rolls_after, set_for};
use super::offline::assume_hosts;
use super::topology::{CLASS_TEMPLATE, Topology};
use crate::capi::{Entry, Listing, Object, Snapshot, Store, kind};
use crate::manifests::fields::differences;
use crate::manifests::{Id, Manifest, Objects, is_control_plane, of_kind, overlay};
use crate::scope::Scope;

/// The revision of the extra set that shows what a pool's next set would be.
const NEXT_REVISION: u64 = u64::MAX;

#[derive(Default)]
pub struct Proposal {
    /// With the new replicas, strategies and annotations.
    pub site: Site,
    pub edits: Vec<Edit>,
    pub changes: BTreeMap<Group, Change>,
    /// What was assumed, or may surprise.
    pub notes: Vec<String>,
}

struct Comparison<'a> {
    before: &'a Objects,
    after: &'a Objects,
    start: Timestamp,
    proposal: Proposal,
}

pub fn propose(present: Present, manifests: &[Manifest], start: Timestamp) -> Result<Proposal> {
    let Present { objects: before, store, namespaces, place, mut notes } = present;
    let after = apply(&before, manifests, &mut notes)?;
    let is_offline = store.is_none();
    let mut site = snapshot(store, &after);
    site.clusters.retain(|cluster| {
        let is_wanted = namespaces.is_empty() || namespaces.contains(&cluster.namespace);
        let id = Id::new(&kind::CLUSTER, &cluster.namespace, &cluster.name);
        if is_wanted && !before.contains_key(&id) {
            notes.push(format!("{id} does not exist yet, and is left out."));
        }
        is_wanted && before.contains_key(&id)
    });
    ensure!(!site.clusters.is_empty(), "there is no Cluster in {place}");
    notes.extend(site.clusters.iter().flat_map(|cluster| &cluster.unreadable).map(|why| format!("{why}.")));
    if is_offline && site.hosts.is_empty() {
        notes.push("The files have no hosts, so there are taken to be enough.".to_owned());
    }

    let mut clusters = std::mem::take(&mut site.clusters);
    let counts_hosts = !is_offline || !site.hosts.is_empty();
    let proposal = Proposal { site, notes, ..Proposal::default() };
    let mut comparison = Comparison { before: &before, after: &after, start, proposal };
    for (index, cluster) in clusters.iter_mut().enumerate() {
        if !counts_hosts {
            cluster.control_plane.iter_mut().for_each(|plane| plane.claim = None);
            cluster.pools.iter_mut().flat_map(|pool| &mut pool.sets).for_each(|set| set.template.claim = None);
        }
        comparison.cluster(index, cluster);
    }
    let mut proposal = comparison.proposal;
    proposal.site.clusters = clusters;
    if is_offline {
        proposal.notes.extend(assume_hosts(&mut proposal.site));
    }
    Ok(proposal)
}

fn apply(before: &Objects, manifests: &[Manifest], notes: &mut Vec<String>) -> Result<Objects> {
    let mut after = before.clone();
    // Sets and Machines are Cluster API's to write, so a saved copy of one is no edit.
    for manifest in manifests.iter().filter(|manifest| ![kind::SET, kind::MACHINE].contains(&manifest.kind)) {
        if manifest.kind == kind::CLASS {
            notes.push(format!("{} is not compared. A change to it may roll more than is shown.", manifest.id()));
        } else {
            notes.extend(overlay(&mut after, manifest)?);
        }
    }
    let clusters: Vec<_> = of_kind(&after, &kind::CLUSTER).map(|(id, object)| (id.clone(), object.clone())).collect();
    for topology in clusters.iter().filter_map(|(id, cluster)| Topology::of(id, cluster)) {
        topology.pass_on(&mut after);
    }
    let used: Vec<_> =
        clusters.iter().filter_map(|(id, cluster)| id.follow(&cluster.spec["controlPlaneRef"])).collect();
    let unused = after.keys().filter(|id| is_control_plane(&id.kind) && !used.contains(id));
    notes.extend(unused.map(|id| format!("No Cluster has {id}, so it is left out.")));
    check_size(&after)?;
    Ok(after)
}

/// The site after the edits. Each pool gets one more set, with no replicas, to show its template.
fn snapshot(store: Option<Store>, objects: &Objects) -> Site {
    let (is_offline, mut store) = (store.is_none(), store.unwrap_or_default());
    for (id, object) in objects {
        store.put(&id.kind, &id.namespace, &id.name, Entry::of(&id.kind, object));
        if id.kind == kind::POOL {
            let next = set_for(object, &format!("{} next", id.name), NEXT_REVISION);
            store.put(&kind::SET, &id.namespace, next.name(), Entry::of(&kind::SET, &next));
        }
    }
    // Nothing more will be listed, and each kind that is marked complete may refer to further kinds.
    loop {
        let Snapshot { site, kinds } = Snapshot::of(&store, &Scope::default());
        let kinds = kinds.into_iter().chain(kind::FIXED).filter(|kind| store.listing(kind).is_none());
        let unlisted: Vec<_> = kinds.filter(|kind| is_offline || *kind == CLASS_TEMPLATE).collect();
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
        let id = Id::new(&kind::CLUSTER, &cluster.namespace, &cluster.name);
        let (Some(before), Some(after)) = (self.before.get(&id), self.after.get(&id)) else { return };
        let topologies = Topology::of(&id, before).zip(Topology::of(&id, after));
        let patched = |pool| topologies.iter().flat_map(|(old, new)| new.patched_since(old, pool)).collect::<Vec<_>>();
        let version = cluster.topology.as_ref().map(|topology| topology.version.clone());
        let upgrade = |from: &Option<String>| {
            version.iter().flat_map(|to| differences("spec.topology.version", &json!(from), &json!(to))).collect()
        };
        if !patched(None).is_empty() {
            let note = format!("The patches of the class of {id} are not run: all that they could roll is taken to.");
            self.proposal.notes.push(note);
        }

        let plane_id = id.follow(&after.spec["controlPlaneRef"]);
        let objects = plane_id.and_then(|id| self.before.get(&id).zip(self.after.get(&id)));
        if let (Some(plane), Some((old, new))) = (&cluster.control_plane, objects) {
            let mut change = causes::of_control_plane(old, new, &plane.machines, self.start);
            change.causes.extend(patched(None));
            self.note_schedule(new);
            let upgrade: Vec<_> = upgrade(&plane.version);
            // The topology holds back its other changes until it hands out the version.
            if !change.causes.is_empty() && upgrade.is_empty() {
                let edit = Edit::ControlPlane { cluster: index, version: None, surges: !plane.deletes_first };
                self.proposal.edits.push(edit);
            }
            change.causes.extend(upgrade);
            self.proposal.changes.insert(Group::ControlPlane(index), change);
        }

        for (position, pool) in cluster.pools.iter_mut().enumerate() {
            let id = Id::new(&kind::POOL, &cluster.namespace, &pool.name);
            let (Some(object), Some(next)) =
                (self.after.get(&id), pool.sets.pop_if(|set| set.revision == NEXT_REVISION))
            else {
                continue;
            };
            self.note_schedule(object);
            let upgrade: Vec<_> =
                if cluster.upgrade_order.contains(&pool.name) { upgrade(&pool.version) } else { Vec::new() };
            let patched = patched(Some(object));
            let (target, mut causes) = causes::of_pool(pool, object, self.after, self.start);
            let to = match target.filter(|_| patched.is_empty()) {
                Some(set) if pool.new_set().is_some_and(|new| new.name == set) => None,
                Some(set) => Some(Revision::Existing(set)),
                None => Some(Revision::New(Box::new(next.template))),
            };
            let to = to.filter(|_| upgrade.is_empty() || pool.sets.is_empty());
            self.proposal.edits.extend(to.map(|to| Edit::Pool { pool: (index, position), to }));
            causes.extend(patched.into_iter().chain(upgrade));
            let in_place = self.before.get(&id).map(|old| causes::in_place(old, object)).unwrap_or_default();
            self.proposal.changes.insert(Group::Pool((index, position)), Change { causes, in_place });
        }
    }

    fn note_schedule(&mut self, object: &Object) {
        if let Some(after) = rolls_after(object).filter(|after| *after > self.start) {
            let (name, after) = (object.name(), time(after));
            self.proposal.notes.push(format!("{name} rolls at its rollout.after. To see that, give --start {after}."));
        }
    }
}
