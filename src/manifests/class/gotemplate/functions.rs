//! Go's own template functions, and those of Sprig that classes commonly call.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value::{self, Array, Null, Number, Object, String as Text};

/// Of a text that one call makes out of shorter ones.
const MOST_BYTES: usize = 1 << 20;

pub fn call(name: &str, arguments: &[Value]) -> Result<Value> {
    let repeated = |count: usize, length: usize| {
        ensure!(count.saturating_mul(length) <= MOST_BYTES, "it renders too much");
        Ok(())
    };
    Ok(match (name, arguments) {
        ("and", [.., last]) => arguments.iter().find(|value| !is_true(value)).unwrap_or(last).clone(),
        ("or", [.., last]) => arguments.iter().find(|value| is_true(value)).unwrap_or(last).clone(),
        ("not" | "empty", [value]) => (!is_true(value)).into(),
        ("eq", [first, others @ ..]) => others.contains(first).into(),
        ("ne", [first, second]) => (first != second).into(),
        ("lt", [Number(first), Number(second)]) => (first.as_f64() < second.as_f64()).into(),
        ("gt", [Number(first), Number(second)]) => (first.as_f64() > second.as_f64()).into(),
        ("len", [Text(text)]) => text.len().into(),
        ("len", [Array(list)]) => list.len().into(),
        ("len", [Object(map)]) => map.len().into(),
        ("index", [root, keys @ ..]) => keys.iter().fold(root, index).clone(),
        ("hasKey", [Object(map), Text(key)]) => map.contains_key(key).into(),
        ("list", _) => arguments.into(),
        ("default", [default, value]) => if is_true(value) { value } else { default }.clone(),
        ("ternary", [yes, no, Value::Bool(condition)]) => if *condition { yes } else { no }.clone(),
        ("printf", [Text(format), values @ ..]) => formatted(format, values)?.into(),
        ("toString", [value]) => printed(value).into(),
        ("toJson", [value]) => value.to_string().into(),
        ("quote", [Null]) => "".into(),
        ("quote", [value]) => Value::from(printed(value)).to_string().into(),
        ("lower", [Text(text)]) => text.to_lowercase().into(),
        ("upper", [Text(text)]) => text.to_uppercase().into(),
        ("trim", [Text(text)]) => text.trim().into(),
        ("trimPrefix", [Text(prefix), Text(text)]) => text.strip_prefix(prefix).unwrap_or(text).into(),
        ("trimSuffix", [Text(suffix), Text(text)]) => text.strip_suffix(suffix).unwrap_or(text).into(),
        ("hasPrefix", [Text(prefix), Text(text)]) => text.starts_with(prefix).into(),
        ("hasSuffix", [Text(suffix), Text(text)]) => text.ends_with(suffix).into(),
        ("contains", [Text(part), Text(text)]) => text.contains(part).into(),
        ("replace", [Text(from), Text(to), Text(text)]) => {
            repeated(text.matches(from).count(), to.len())?;
            text.replace(from, to).into()
        }
        ("join", [Text(separator), Array(list)]) => {
            repeated(list.len(), separator.len())?;
            list.iter().map(printed).collect::<Vec<_>>().join(separator).into()
        }
        ("indent" | "nindent", [Number(width), Text(text)]) => {
            let width = width.as_u64().and_then(|width| usize::try_from(width).ok()).unwrap_or(usize::MAX);
            repeated(text.split('\n').count(), width)?;
            let indented = format!("\n{text}").replace('\n', &format!("\n{}", " ".repeat(width)));
            indented[usize::from(name == "indent")..].into()
        }
        _ => bail!("its call of {name} is not supported"),
    })
}

pub fn is_true(value: &Value) -> bool {
    match value {
        Null => false,
        Value::Bool(is_true) => *is_true,
        Number(number) => number.as_f64() != Some(0.0),
        Text(text) => !text.is_empty(),
        Array(list) => !list.is_empty(),
        Object(map) => !map.is_empty(),
    }
}

pub fn printed(value: &Value) -> String {
    let listed = |items: Vec<String>| format!("[{}]", items.join(" "));
    match value {
        Null => "<no value>".to_owned(),
        Text(text) => text.clone(),
        Array(list) => listed(list.iter().map(printed).collect()),
        Object(map) => format!("map{}", listed(map.iter().map(|(k, v)| format!("{k}:{}", printed(v))).collect())),
        _ => value.to_string(),
    }
}

fn index<'a>(root: &'a Value, key: &Value) -> &'a Value {
    match key.as_u64().and_then(|position| usize::try_from(position).ok()) {
        Some(position) => &root[position],
        None => &root[printed(key)],
    }
}

fn formatted(format: &str, values: &[Value]) -> Result<String> {
    let (mut pieces, mut values) = (format.split('%'), values.iter());
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (rest, value) = piece.strip_prefix(['s', 'v']).zip(values.next()).context("its printf is not supported")?;
        text += &(printed(value) + rest);
    }
    Ok(text)
}
