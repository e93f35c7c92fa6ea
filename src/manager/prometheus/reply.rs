//! Whether a reply of Prometheus's query API meets the gate. No reason holds a sample's value or
//! labels: it goes into a condition, which must not change while the pool waits.

use http::StatusCode;
use pacer_core::text::plain;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The two answers of a query that can be asked, and is not met.
pub const NO_DATA: &str = "it returns no data";
pub const ZERO: &str = "it returns 0 or NaN";

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Reply {
    Success {
        data: Data,
        #[serde(default)]
        warnings: Vec<String>,
    },
    Error {
        #[serde(rename = "errorType")]
        kind: String,
        error: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Series>),
    Scalar(Sample),
    Matrix(IgnoredAny),
    String(IgnoredAny),
}

#[derive(Deserialize)]
struct Series {
    value: Sample,
}

/// A time and a value.
type Sample = (IgnoredAny, String);

pub fn judge(status: StatusCode, body: &[u8]) -> Result<(), String> {
    let (data, warnings) = match serde_json::from_slice(body) {
        Ok(Reply::Success { data, warnings }) if status.is_success() => (data, warnings),
        Ok(Reply::Error { kind, error }) if kind == "bad_data" => {
            return Err(format!("Prometheus refuses it: {}", plain(&error)));
        }
        Ok(Reply::Error { kind, .. }) => return Err(format!("Prometheus fails to run it ({})", plain(&kind))),
        _ if status.is_success() => return Err("the answer is not a Prometheus query's list of numbers".to_owned()),
        _ => return Err(format!("Prometheus answers {status}")),
    };
    let samples = match data {
        Data::Vector(series) => series.into_iter().map(|series| series.value).collect(),
        Data::Scalar(sample) => vec![sample],
        Data::Matrix(_) | Data::String(_) => return Err("it must return an instant vector or a scalar".to_owned()),
    };
    if samples.is_empty() {
        Err(NO_DATA.to_owned())
    } else if !samples.iter().all(|(_, value)| value.parse::<f64>().is_ok_and(|value| value.abs() > 0.0)) {
        Err(ZERO.to_owned())
    // Those that begin so are remarks on the query's style. The others tell of a store that is down.
    } else if warnings.iter().any(|warning| !warning.starts_with("PromQL ")) {
        Err("Prometheus warns that the answer may be partial".to_owned())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn vector(values: &[&str], warnings: &[&str]) -> Result<(), String> {
        let result: Vec<_> = values.iter().map(|value| json!({"metric": {}, "value": [1.5, value]})).collect();
        let data = json!({"resultType": "vector", "result": result});
        judge(StatusCode::OK, json!({"status": "success", "data": data, "warnings": warnings}).to_string().as_bytes())
    }

    #[test]
    fn it_is_met_by_samples_of_which_none_is_zero_or_nan() {
        assert_eq!(vector(&["1", "-2.5", "+Inf", "1e-9"], &[]), Ok(()));
        assert_eq!(vector(&[], &[]).unwrap_err(), "it returns no data");
        for bad in ["0", "-0", "NaN", "yes"] {
            assert_eq!(vector(&["1", bad], &[]).unwrap_err(), "it returns 0 or NaN");
        }
    }

    #[test]
    fn a_partial_answer_does_not_count() {
        assert!(vector(&["1"], &["store 2 is unreachable"]).unwrap_err().contains("partial"));
        assert_eq!(vector(&["1"], &["PromQL info: metric might not be a counter"]), Ok(()));
    }

    #[test]
    fn a_login_page_is_no_answer_and_an_error_stays_text() {
        assert!(judge(StatusCode::OK, b"<html>").unwrap_err().contains("not a Prometheus"));
        let error = br#"{"status": "error", "errorType": "bad_data", "error": "at \u001b[2J"}"#;
        assert_eq!(judge(StatusCode::BAD_REQUEST, error).unwrap_err(), "Prometheus refuses it: at \\u{1b}[2J");
    }
}
