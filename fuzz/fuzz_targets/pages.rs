//! A page of a list, taken apart as it arrives, against `serde_json` with all of it at hand.

#![no_main]

use capi_pacer::capi::page::{LEAST_READ, read};
use futures::FutureExt;
use serde_json::{Map, Value};

type Items = Vec<Map<String, Value>>;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&cut, text)) = input.split_first() else { return };
    drop(items_of(text, cut));
    if let Ok(expected) = serde_json::from_slice::<Items>(text) {
        let page = [br#"{"items":"#, text, br#","metadata":{}}"#].concat();
        assert_eq!(items_of(&page, cut).expect("a sound page"), expected);
        assert!(items_of(&page[..usize::from(cut) % page.len()], cut).is_err(), "a page that is cut short");
    }
});

/// The first read ends `cut` bytes into the page.
fn items_of(page: &[u8], cut: u8) -> serde_json::Result<Items> {
    let padded = [&vec![b' '; LEAST_READ - usize::from(cut)], page].concat();
    let mut items = Vec::new();
    read(&padded[..], |item| items.push(item)).now_or_never().expect("a slice is always ready")?;
    Ok(items)
}
