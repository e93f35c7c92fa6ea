//! A file through `plan --offline`: read, laid over itself, forecast, printed and drawn.

#![no_main]

use std::fs;

use capi_pacer::cli::{self, Command};
use capi_pacer::manifests::{self, Manifest, fields::differences, to_current};
use futures::FutureExt;
use pacer_fuzz::{NOW, assert_one_line, mutate_json};
use serde_json::Value;

/// A forecast of so many Machines is slow by nature. One of more is refused.
const SLOW: std::ops::RangeInclusive<u64> = 13..=20_000;

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate_json(data, size, max, seed)
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(manifests) = manifests::parse("file", file) else { return };
    manifests.iter().for_each(has_one_spelling);
    if !manifests.is_empty() && !manifests.iter().any(|manifest| is_slow(&manifest.object.spec)) {
        // Alone, its later copies are edits. Twice, it is two checkouts.
        forecast(file, 1);
        forecast(file, 2);
    }
});

/// Or a saved copy of an object would differ from itself, and seem to roll.
fn has_one_spelling(manifest: &Manifest) {
    let mut again = manifest.object.clone();
    to_current(&manifest.kind, &mut again);
    assert_eq!(differences("spec", &manifest.object.spec, &again.spec), []);
}

fn is_slow(value: &Value) -> bool {
    value["replicas"].as_u64().is_some_and(|replicas| SLOW.contains(&replicas))
        || value.as_array().is_some_and(|items| items.iter().any(is_slow))
        || value.as_object().is_some_and(|map| map.values().any(is_slow))
}

fn forecast(file: &[u8], times: usize) {
    let folder = tempfile::tempdir().unwrap();
    let (input, svg) = (folder.path().join("site.yaml"), folder.path().join("plan.svg"));
    fs::write(&input, file).unwrap();
    let (input, picture, start) = (input.to_str().unwrap(), svg.to_str().unwrap(), NOW.to_string());
    let words = ["capi-pacer", "plan", "--offline", "-o", "markdown", "--svg", picture, "--start", &start];
    let words = [&words[..], &["-f", input].repeat(times)].concat();
    let Ok(Command::Plan(plan)) = cli::parse(words.iter().map(Into::into).collect()) else {
        panic!("{words:?} is no plan")
    };
    if plan.run().now_or_never().expect("an offline plan waits for nothing").is_ok() {
        fs::read_to_string(svg).unwrap().split('\n').for_each(assert_one_line);
    }
}
