//! A reply of Prometheus's, or else a command line with one word to a line. No command is run.

#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use axum::http::StatusCode;
use capi_pacer::capi::object_name;
use capi_pacer::cli::{self, Command};
use capi_pacer::manager::{prometheus::judge, with_known_name};
use pacer_fuzz::{assert_one_line, mutate_json};
use serde_json::Value;

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate_json(data, size, max, seed)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    reply(input);
    if !input.starts_with(b"{") {
        command_line(input);
    }
});

fn reply(body: &[u8]) {
    assert_one_line(&judge(StatusCode::BAD_GATEWAY, body).expect_err("a failure opens the gate"));
    if let Err(why) = judge(StatusCode::OK, body) {
        return assert_one_line(&why);
    }
    let Ok(reply) = serde_json::from_slice::<Value>(body) else { return };
    // Serde also reads a struct from a list of its fields, which no Prometheus sends.
    let Some(result) = reply["data"]["result"].as_array() else { return };
    let values: Vec<_> = if reply["data"]["resultType"] == "scalar" {
        vec![&result[1]]
    } else {
        result.iter().map(|series| &series.get("value").unwrap_or(&series[0])[1]).collect()
    };
    let is_met = |value: &&Value| value.as_str().unwrap().parse::<f64>().is_ok_and(|n| n != 0.0 && !n.is_nan());
    assert!(reply["status"] == "success" && !values.is_empty() && values.iter().all(is_met), "it opens the gate");
}

fn command_line(lines: &[u8]) {
    let words = lines.split(|&byte| byte == b'\n').map(|word| OsString::from_vec(word.to_vec()));
    for name in words.clone().filter_map(|word| object_name(word.to_str()?).ok()) {
        assert!(!name.starts_with('.') && !name.contains(['/', '?', '%', ',', '=']), "{name} could leave its URL");
        assert_eq!(object_name(&name).unwrap(), name);
    }
    match cli::parse(std::iter::once("capi-pacer".into()).chain(words.map(with_known_name)).collect()) {
        Ok(Command::Manager(flags)) => drop((flags.election_timing(), flags.scope(), flags.webhook_address())),
        Ok(_) => {}
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}
