//! What becomes of the fields and the objects that a change leaves out. The manifests often show whether
//! they are the whole or a part. Where they do not, nothing is removed, and the plan says that it is not sure.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use pacer_core::text::some_of;

use super::Present;
use super::document::Findings;
use super::objects::is_assumed;
use crate::capi::{Kind, Object, kind};
use crate::manifests::{Id, Input, LeftOut, MACHINE_POOL, Manifest, Server, Shape};
use crate::manifests::{body, is_control_plane, is_generated, is_host, is_saved, is_template};

/// The labels and annotations by which a tool knows the objects of one release.
const RELEASE_MARKS: [&str; 6] = [
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "argocd.argoproj.io/tracking-id",
    "applyset.kubernetes.io/part-of",
];
/// Those that keep a tool from removing an object.
const KEEP_MARKS: [(&str, &str); 3] = [
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Prune {
    /// Objects and fields: the manifests are the whole site
    All,
    /// Fields, as by kubectl apply
    Fields,
    /// Nothing: every manifest is a fragment
    None,
}

/// What the manifests of a change are, all together.
pub struct Reading {
    asked: Option<Prune>,
    extent: Extent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// Some are fragments.
    Fragments,
    /// Nothing tells.
    Unclear,
    /// Whole objects, which need not be all.
    Objects,
    /// All that there is.
    Checkout,
}

impl Reading {
    pub fn of(present: &Present, inputs: &[Input], manifests: &[&Manifest], asked: Option<Prune>) -> Self {
        let server = &present.server;
        let known = || manifests.iter().filter_map(|m| Some((*m, server.objects.get(&m.id())?)));
        let has_fragment = known().any(|(manifest, _)| server.shape(manifest) == Shape::Fragment);
        let has_whole = known().any(|(m, _)| !is_template(&m.kind) && server.shape(m) == Shape::Whole);
        let restates = manifests.iter().any(|manifest| restates(server, manifest));
        let are_folders = present.is_checkout && inputs.iter().all(|input| input.is_folder);
        let extent = match asked {
            Some(Prune::All) => Extent::Checkout,
            None if are_folders && (restates || !has_fragment) => Extent::Checkout,
            _ if has_fragment => Extent::Fragments,
            _ if has_whole || restates || asked.is_some() => Extent::Objects,
            _ => Extent::Unclear,
        };
        Self { asked, extent }
    }

    pub fn left_out(&self, shape: Shape) -> LeftOut {
        let is_whole = match shape {
            Shape::Fragment => self.extent == Extent::Checkout,
            Shape::Unclear => matches!(self.extent, Extent::Objects | Extent::Checkout),
            Shape::Whole => true,
        };
        match self.asked {
            None if is_whole => LeftOut::RemovedIfApplied,
            Some(Prune::All | Prune::Fields) if is_whole => LeftOut::Removed,
            _ => LeftOut::Kept,
        }
    }

    /// Whether it is only a guess that such a manifest keeps what it leaves out.
    pub fn guesses(&self, shape: Shape) -> bool {
        self.asked.is_none() && (self.extent != Extent::Fragments || shape == Shape::Whole)
    }

    /// The objects that the change removes by leaving them out.
    pub fn removed(&self, present: &Present, manifests: &[&Manifest], findings: &mut Findings) -> BTreeSet<Id> {
        let absence = Absence::of(present, manifests);
        let judge = |id, object| match (self.extent, self.asked) {
            (Extent::Checkout, _) => absence.in_checkout(id, object),
            (Extent::Fragments, _) | (_, Some(_)) => Verdict::Stays,
            _ => absence.inferred(id, object),
        };
        let verdicts: Vec<_> = absence.objects.iter().map(|(&id, &object)| (id, judge(id, object))).collect();
        let with = |wanted| verdicts.iter().filter(move |(_, verdict)| *verdict == wanted).map(|(id, _)| *id);
        let [inferred, unsure] =
            [Verdict::SeemsRemoved, Verdict::Unsure].map(|v| some_of(with(v).filter(|id| matters(id))));
        if !inferred.is_empty() {
            let how = "If your tool keeps it, give --prune=fields";
            findings.notes.push(format!("The change lacks {inferred}, which is taken to be removed. {how}."));
        }
        if !unsure.is_empty() {
            let how = "Give --prune if it is removed, or --prune=fields if it stays";
            findings.doubts.push(format!("The change lacks {unsure}, which is taken to stay. {how}."));
        }
        with(Verdict::Removed).chain(with(Verdict::SeemsRemoved)).cloned().collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Stays,
    Unsure,
    SeemsRemoved,
    Removed,
}

/// The objects that a change lacks and that the same tool may have applied, and what the change says of them.
struct Absence<'a> {
    objects: BTreeMap<&'a Id, &'a Object>,
    /// The kinds of which the change has an object, by namespace, and whether it says one again unchanged.
    kinds: BTreeMap<(Kind, String), bool>,
    /// What the change refers to.
    needed: BTreeSet<Id>,
    /// It cannot be a whole site: it has no Cluster, or needs a Cluster, a control plane or a class that it lacks.
    is_part: bool,
}

impl<'a> Absence<'a> {
    fn of(present: &'a Present, manifests: &[&Manifest]) -> Self {
        let (server, given) = (&present.server, manifests.iter().map(|m| m.id()).collect::<BTreeSet<_>>());
        let releases: BTreeSet<_> = given.iter().filter_map(|id| server.objects.get(id)).map(release).collect();
        let absent = server.objects.iter().filter(|(id, object)| {
            let is_written = server.applied(id).is_some() || (is_saved(object) && releases.contains(&release(object)));
            is_written && present.covers(&id.namespace) && !given.contains(id) && is_prunable(id, object)
        });
        let objects: BTreeMap<_, _> = absent.collect();
        let mut kinds = BTreeMap::new();
        for manifest in manifests {
            *kinds.entry((manifest.kind.clone(), manifest.id().namespace)).or_default() |= restates(server, manifest);
        }
        let needed: BTreeSet<_> = manifests.iter().flat_map(|manifest| manifest.id().needs(&manifest.object)).collect();
        let lacks_cluster = given.iter().all(|id| id.kind != kind::CLUSTER)
            && server.objects.of_kind(&kind::CLUSTER).any(|(_, cluster)| !is_assumed(cluster));
        let is_part = lacks_cluster || needed.iter().any(|id| !is_template(&id.kind) && objects.contains_key(id));
        Self { objects, kinds, needed, is_part }
    }

    /// Hosts and templates that anyone may have applied stay, unless the checkout has such too.
    fn in_checkout(&self, id: &Id, object: &Object) -> Verdict {
        let is_foreign = is_anyones(object) && !has_machines(id) && self.siblings(id).is_none();
        if is_foreign { Verdict::Stays } else { Verdict::Removed }
    }

    fn inferred(&self, id: &Id, object: &Object) -> Verdict {
        let unsure_if = |holds| if holds { Verdict::Unsure } else { Verdict::Stays };
        let lacks_neighbour =
            || self.objects.keys().any(|other| other.kind == kind::CLUSTER && other.namespace == id.namespace);
        match self.siblings(id) {
            _ if self.needed.contains(id) => Verdict::Stays,
            restated if self.is_part => unsure_if(restated == Some(true)),
            siblings if is_anyones(object) => unsure_if(
                siblings.is_some() && id.cluster(object).is_some_and(|cluster| self.needed.contains(&cluster)),
            ),
            // The change may be that of one Cluster among several, and all else may be theirs.
            Some(_) if !lacks_neighbour() => Verdict::SeemsRemoved,
            _ => Verdict::Unsure,
        }
    }

    fn siblings(&self, id: &Id) -> Option<bool> {
        self.kinds.get(&(id.kind.clone(), id.namespace.clone())).copied()
    }
}

/// Nobody writes an edit that says all of an object again.
fn restates(server: &Server, manifest: &Manifest) -> bool {
    let (id, given) = (manifest.id(), body(&manifest.object));
    server.applied(&id).map_or_else(
        || server.objects.get(&id).is_some_and(|object| body(object) == given),
        |applied| *applied == given,
    )
}

fn has_machines(id: &Id) -> bool {
    [kind::CLUSTER, kind::POOL, kind::MACHINE, MACHINE_POOL].contains(&id.kind) || is_control_plane(&id.kind)
}

/// Whether a server may be wiped if it is removed.
fn matters(id: &Id) -> bool {
    has_machines(id) || is_host(&id.kind)
}

/// It is of a cluster, and no tool has marked it as its own.
fn is_anyones(object: &Object) -> bool {
    is_saved(object) && release(object).is_empty()
}

fn is_prunable(id: &Id, object: &Object) -> bool {
    let is_kept = KEEP_MARKS.iter().any(|(key, value)| mark(object, key).is_some_and(|mark| mark.contains(value)));
    !is_kept && !is_generated(&id.kind, object) && object.deleting_since().is_none()
}

/// Empty for an object that no tool has marked. Argo CD's mark goes on to name the object itself.
fn release(object: &Object) -> Vec<&str> {
    RELEASE_MARKS.iter().filter_map(|key| mark(object, key)?.split(':').next()).collect()
}

fn mark<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    object.label(key).or_else(|| object.annotation(key))
}
