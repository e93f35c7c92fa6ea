//! A request's body through the admission of a MachineSet.

#![no_main]

use capi_pacer::scope::Scope;
use capi_pacer::webhook::Review;
use k8s_openapi::ByteString;
use pacer_core::names::{PERMIT, ROLLOUT, WANTED};
use pacer_fuzz::{assert_one_line, mutate_json};
use serde_json::Value;

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate_json(data, size, max, seed)
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let reply = match Review::parse(body) {
        Ok(review) => review.answer(&Scope::default(), Some(jiff::Timestamp::UNIX_EPOCH), None),
        Err(malformed) => return assert_one_line(&malformed.to_string()),
    };
    let response = &reply["response"];
    assert_eq!(response["allowed"], true);
    // The endpoint skips what it does not read, so it takes a little more than a `Value` does.
    let Ok(review) = serde_json::from_slice::<Value>(body) else { return };
    let request = &review["request"];
    // Serde also reads a struct from a list of its fields, which no API server sends.
    let has_maps = |set: &Value| set["metadata"].is_object() && set["spec"].is_object();
    if has_maps(&request["object"]) && (request["oldObject"].is_null() || has_maps(&request["oldObject"])) {
        assert_eq!(response["uid"], request["uid"]);
        if let Some(patch) = response.get("patch") {
            check_patch(&request["oldObject"], &request["object"], patch);
        }
    }
});

fn check_patch(old: &Value, new: &Value, patch: &Value) {
    let ByteString(patch) = serde_json::from_value(patch.clone()).unwrap();
    let patch: json_patch::Patch = serde_json::from_slice(&patch).unwrap();
    let mut stored = new.clone();
    json_patch::patch(&mut stored, &patch).expect("the patch applies");

    let replicas = |set: &Value| set["spec"]["replicas"].as_u64();
    let have = replicas(old).unwrap_or(0);
    let (want, got) = (replicas(new).unwrap_or(have), replicas(&stored).unwrap());
    assert!((have.min(want)..=have.max(want)).contains(&got), "from {have} toward {want} gives {got}");

    let mark = |key: &str| stored["metadata"]["annotations"][key].as_str();
    let asked = mark(WANTED).map(|ask| ask.trim_end_matches(" by patch").parse().unwrap());
    assert_eq!(asked, (got != want).then_some(want), "just what is refused is noted");
    assert_eq!(mark(PERMIT), None, "a permit is used once");
    assert_eq!(not_ours(stored), not_ours(new.clone()));
}

/// A set without the fields that a patch may change.
fn not_ours(mut set: Value) -> Value {
    set["spec"]["replicas"] = Value::Null;
    set["metadata"]["managedFields"] = Value::Null;
    for key in [ROLLOUT, WANTED, PERMIT] {
        set["metadata"]["annotations"][key] = Value::Null;
    }
    set
}
