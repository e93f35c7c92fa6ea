//! Changing bytes mostly breaks JSON, so most changes are made to its values instead.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Value, json};

const NUMBERS: [i64; 12] = [-1, 0, 0, 1, 1, 2, 3, 5, 1_000_000, i32::MAX as i64, u32::MAX as i64, i64::MAX];
const TEXTS: [&str; 12] = [
    "",
    "True",
    "False",
    "0",
    "1",
    "100%",
    "2147483647",
    "18446744073709551615",
    "2147483647 until 2999-01-01T00:00:00Z",
    "0001-01-01T00:00:00Z",
    "9999-12-30T22:00:00Z",
    "\u{1b}[2J\n",
];

/// The body of a `fuzz_mutator!`.
pub fn mutate_json(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    if rng.u8(..4) > 0
        && let Ok(mut root) = serde_json::from_slice::<Value>(&data[..size])
    {
        change(&mut root, &mut rng);
        let text = root.to_string();
        if text.len() <= max_size {
            data[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    fuzzer_mutate(data, size, max_size)
}

fn change(root: &mut Value, rng: &mut Rng) -> Option<()> {
    let mut all = Vec::new();
    pointers(root, String::new(), &mut all);
    let pointer = rng.choice(&all)?;
    // The same field of another object is the likeliest to mean something here.
    let field = &pointer[pointer.rfind('/').unwrap_or(0)..];
    let namesakes: Vec<_> = all.iter().filter(|other| other.ends_with(field)).collect();
    let namesake = root.pointer(rng.choice(namesakes)?)?.clone();
    let value = root.pointer_mut(pointer)?;
    match (rng.u8(..8), &mut *value) {
        (0, _) => *value = rng.choice([json!(null), json!(true), json!(1), json!("a"), json!([]), json!({})])?,
        (1, _) => *value = namesake,
        (_, Value::Bool(flag)) => *flag = !*flag,
        (_, Value::Number(_)) => *value = rng.choice(NUMBERS)?.into(),
        (2..5, Value::String(text)) => rng.choice(TEXTS)?.clone_into(text),
        (_, Value::String(text)) => {
            let mut bytes = [text.as_bytes(), &[0; 32]].concat();
            let most = bytes.len();
            let size = fuzzer_mutate(&mut bytes, text.len(), most);
            *text = String::from_utf8_lossy(&bytes[..size]).into_owned();
        }
        (2..5, Value::Array(items)) => drop(items.remove(rng.choice(0..items.len())?)),
        (_, Value::Array(items)) => items.push(rng.choice(&*items)?.clone()),
        (2..5, Value::Object(map)) => drop(map.remove(&rng.choice(map.keys())?.clone())),
        _ => json_patch::merge(value, &namesake),
    }
    Some(())
}

fn pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, format!("{pointer}/{index}"), all);
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        pointers(item, format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), all);
    }
    all.push(pointer);
}
