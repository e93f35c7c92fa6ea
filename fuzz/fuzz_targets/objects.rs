//! A JSON list of objects, on the manager's way from a watch to a plan.

#![no_main]

use capi_pacer::capi::{Entry, Kind, Listing, Object, Snapshot, Store, host_kinds, kind};
use capi_pacer::scope::Scope;
use pacer_core::plan::{Report, plan};
use pacer_fuzz::{NOW, assert_one_line, mutate_json};
use serde_json::Value;

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate_json(data, size, max, seed)
});

libfuzzer_sys::fuzz_target!(|list: &[u8]| {
    let Ok(items) = serde_json::from_slice::<Vec<Value>>(list) else { return };
    let mut store = Store::default();
    for kind in kind::FIXED.into_iter().chain(host_kinds()) {
        store.set_listing(&kind, Listing::Complete);
    }
    for (kind, object) in items.iter().filter_map(stored) {
        store.put(&kind, Entry::of(&kind, &object));
        store.set_listing(&kind, Listing::Complete);
    }
    let mut site = Snapshot::of(&store, &Scope::default()).site;
    for max_rebuilds in [None, Some(2)] {
        site.max_rebuilds = max_rebuilds;
        let plan = plan(&site, NOW);
        assert!(plan.wake_at().is_none_or(|time| time > NOW), "the manager would spin");
        for pool in plan.clusters.iter().flat_map(|cluster| &cluster.pools) {
            if let Report::Paced { held, stalled, .. } = &pool.report {
                assert_one_line(&held.as_ref().map(ToString::to_string).unwrap_or_default());
                assert_one_line(&stalled.as_ref().map(ToString::to_string).unwrap_or_default());
            }
        }
    }
});

/// The object, unless the API server would refuse its metadata.
fn stored(item: &Value) -> Option<(Kind, Object)> {
    let (group, _) = item["apiVersion"].as_str()?.split_once('/')?;
    let kind = Kind { group: group.to_owned().into(), name: item["kind"].as_str()?.to_owned().into() };
    let object: Object = serde_json::from_slice(item.to_string().as_bytes()).ok()?;
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    (is_name(object.name()) && is_name(object.namespace())).then_some((kind, object))
}
