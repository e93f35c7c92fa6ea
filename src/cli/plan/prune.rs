//! What becomes of the fields and the objects that a change leaves out. The manifests often show whether
//! they are the whole or a part. Where they do not, nothing is removed, and the plan says that it is not sure.

use std::collections::BTreeSet;

use clap::ValueEnum;
use pacer_core::text::some_of;

use super::Present;
use super::document::Findings;
use crate::capi::{Object, kind};
use crate::manifests::class::class_of;
use crate::manifests::{Id, Input, LeftOut, MACHINE_POOL, Manifest, Objects, Shape};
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
        // Nobody writes a fragment that says all of an object again.
        let restates = known().any(|(manifest, object)| body(&manifest.object) == body(object));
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
        let (objects, given) = (&present.server.objects, manifests.iter().map(|m| m.id()).collect::<BTreeSet<_>>());
        let is_part = self.extent == Extent::Fragments || manifests.iter().any(|m| leans_on_others(m, objects, &given));
        if self.extent != Extent::Checkout && (self.asked.is_some() || is_part) {
            return BTreeSet::new();
        }
        let releases: BTreeSet<_> = given.iter().filter_map(|id| objects.get(id)).map(release).collect();
        let kinds: BTreeSet<_> = given.iter().map(|id| (&id.kind, &id.namespace)).collect();
        let absent = objects.iter().filter(|(id, object)| {
            let is_written =
                present.server.applied(id).is_some() || (is_saved(object) && releases.contains(&release(object)));
            is_written && present.covers(&id.namespace) && !given.contains(id) && is_prunable(id, object)
        });

        let (mut removed, mut inferred, mut unsure) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (id, object) in absent {
            let has_siblings = kinds.contains(&(&id.kind, &id.namespace));
            let has_machines = [kind::CLUSTER, kind::POOL, kind::MACHINE, MACHINE_POOL].contains(&id.kind)
                || is_control_plane(&id.kind);
            // Of an object that anyone may have applied, the manifests tell little.
            let is_anyones = present.server.applied(id).is_none() && release(object).is_empty();
            if self.extent == Extent::Checkout {
                removed.extend((!is_anyones || has_siblings || has_machines).then(|| id.clone()));
            } else if is_anyones {
                unsure.extend(id.cluster(object).filter(|cluster| has_siblings && given.contains(cluster)).map(|_| id));
            } else if has_siblings || !release(object).is_empty() {
                removed.insert(id.clone());
                inferred.extend((has_machines || is_host(&id.kind)).then_some(id));
            } else if has_machines || is_host(&id.kind) {
                unsure.push(id);
            }
        }
        if !inferred.is_empty() {
            let note = "which is taken to be removed. If your tool keeps it, give --prune=fields";
            findings.notes.push(format!("The change lacks {}, {note}.", some_of(inferred)));
        }
        if !unsure.is_empty() {
            let doubt = "which is taken to stay. Give --prune if it is removed, or --prune=fields if it stays";
            findings.doubts.push(format!("The change lacks {}, {doubt}.", some_of(unsure)));
        }
        removed
    }
}

/// Whether it needs a Cluster, a control plane or a class that exists and that the change lacks.
fn leans_on_others(manifest: &Manifest, objects: &Objects, given: &BTreeSet<Id>) -> bool {
    let (id, object) = (manifest.id(), &manifest.object);
    let needed = [id.cluster(object), id.control_plane(object), class_of(&id, object)].into_iter().flatten();
    let is_real = |object: &Object| !super::objects::is_assumed(object);
    needed.filter(|id| !given.contains(id)).any(|id| objects.get(&id).is_some_and(is_real))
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
