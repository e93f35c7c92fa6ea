//! The present, from files alone: which of the inputs tell it, and which are the change.

use std::collections::BTreeSet;
use std::mem::take;

use anyhow::{Result, ensure};

use super::{Present, assume};
use crate::capi::kind;
use crate::manifests::{Id, Input, LeftOut, Manifest, is_control_plane, is_saved, namespaces};

/// Takes from the inputs those that tell the present, and leaves the change.
pub fn read(inputs: &mut Vec<Input>, namespace: Option<String>) -> Result<Present> {
    match &namespace {
        Some(namespace) => namespaces::give(inputs, namespace),
        None => namespaces::find(inputs, [].into_iter())?,
    }
    let place = namespace.as_ref().map_or("the files".to_owned(), |namespace| format!("namespace {namespace}"));
    let mut present = Present { namespaces: namespace.into_iter().collect(), place, ..Present::default() };

    let saved = take_first_copies(inputs, |manifest| is_saved(&manifest.object));
    let has_saved_site =
        saved.iter().any(|m| [kind::CLUSTER, kind::POOL].contains(&m.kind) || is_control_plane(&m.kind));
    let written = match inputs.len() {
        _ if has_saved_site => Vec::new(),
        0 | 1 => take_first_copies(inputs, |_| true),
        _ => take_earlier_inputs(inputs, &mut present)?,
    };
    ensure!(
        has_saved_site || !inputs.is_empty(),
        "there is nothing to compare with; give the present first, as in `-f main/ -f branch/`, or a copy saved with \
         `kubectl get -o yaml`, or leave out --offline"
    );
    for manifest in saved.iter().chain(&written) {
        present.server.apply(manifest, LeftOut::RemovedIfApplied)?;
    }
    adopt_unseen(inputs, &mut present)?;
    let edits: Vec<_> = inputs.iter().flat_map(|input| &input.manifests).collect();
    assume::present(&mut present.server, &edits, &mut present.findings.notes)?;
    Ok(present)
}

fn take_first_copies(inputs: &mut Vec<Input>, is_wanted: impl Fn(&Manifest) -> bool) -> Vec<Manifest> {
    let (mut seen, mut taken) = (BTreeSet::new(), Vec::new());
    for input in &mut *inputs {
        taken.extend(input.manifests.extract_if(.., |manifest| is_wanted(manifest) && seen.insert(manifest.id())));
    }
    inputs.retain(|input| !input.manifests.is_empty());
    taken
}

/// The change begins with the first input that repeats an object, or else is the last. A later input is
/// of the present again if it repeats nothing and is itself repeated, as in `-f a -f a2 -f b -f b2`.
fn take_earlier_inputs(inputs: &mut Vec<Input>, present: &mut Present) -> Result<Vec<Manifest>> {
    let ids: Vec<BTreeSet<_>> = inputs.iter().map(|input| input.manifests.iter().map(Manifest::id).collect()).collect();
    let shares = |position: usize, others: &[BTreeSet<Id>]| others.iter().any(|ours| !ours.is_disjoint(&ids[position]));
    let repeats = |position| shares(position, &ids[..position]);
    let change_begins = (0..ids.len()).find(|position| repeats(*position)).unwrap_or(ids.len() - 1);
    let is_earlier =
        |position| position < change_begins || (!repeats(position) && shares(position, &ids[position + 1..]));

    let mut earlier = Vec::new();
    for (position, input) in take(inputs).into_iter().enumerate() {
        if is_earlier(position) { &mut earlier } else { &mut *inputs }.push(input);
    }
    if ids.len() > 2 {
        let labels = |inputs: &[Input]| inputs.iter().map(|input| &*input.label).collect::<Vec<_>>().join(", ");
        present.findings.notes.push(format!(
            "The present is {}, and the change is {}.",
            labels(&earlier),
            labels(inputs)
        ));
    }
    present.is_checkout = earlier.iter().all(|input| input.is_folder);
    earlier.iter().try_for_each(|input| input.check_one_copy(|_| false))?;
    Ok(earlier.into_iter().flat_map(|input| input.manifests).collect())
}

/// A Cluster or a control plane that the present refers to is not new, even if only the change has it.
fn adopt_unseen(inputs: &[Input], present: &mut Present) -> Result<()> {
    // Twice, since a Cluster refers to its control plane.
    for _ in 0..2 {
        let objects = &present.server.objects;
        let referred =
            objects.iter().filter_map(|(id, object)| id.cluster(object).or_else(|| id.control_plane(object)));
        let mut unseen: BTreeSet<_> = referred.filter(|id| !objects.contains(id)).collect();
        for manifest in inputs.iter().flat_map(|input| &input.manifests).filter(|m| unseen.remove(&m.id())) {
            present.server.apply(manifest, LeftOut::Kept)?;
            let doubt =
                format!("The present has no copy of {}, so a change to it is not seen. Add one.", manifest.id());
            present.findings.doubts.push(doubt);
        }
    }
    Ok(())
}
