//! A ClusterClass.

use std::collections::BTreeMap;

use pacer_core::model::Annotations;

use crate::capi::object::{Object, ours_in};

/// Our annotations on each class of pool.
pub type View = BTreeMap<String, Annotations>;

pub fn read(object: &Object) -> View {
    let classes = object.spec["workers"]["machineDeployments"].as_array().into_iter().flatten();
    classes.filter_map(|class| Some((class["class"].as_str()?.to_owned(), ours_in(class)))).collect()
}
