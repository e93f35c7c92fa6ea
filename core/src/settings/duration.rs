//! Durations as people type them.

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Keeps every sum of a time and a setting far from overflow.
const LONGEST: SignedDuration = SignedDuration::from_hours(366 * 24);

/// Reads `30s`, `90 min`, `1h 30m`, `1.5h` or `1d`, in any letter case. A day has 24 hours.
pub fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
    match text.parse::<f64>() {
        Ok(0.0) => return Ok(SignedDuration::ZERO),
        Ok(number) if number.is_finite() => return Err("it has no unit".to_owned()),
        _ => {}
    }
    // The library would read "1,500s" as a second and a half.
    if text.as_bytes().windows(2).any(|pair| pair[0] == b',' && pair[1].is_ascii_digit()) {
        return Err("a comma in a number is ambiguous".to_owned());
    }
    let span: Span = text.parse().map_err(|_| String::new())?;
    let duration = span
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .map_err(|_| "months and years have no fixed length".to_owned())?;
    if duration.is_negative() {
        Err("it is negative".to_owned())
    } else if duration > LONGEST {
        Err("it is longer than 366 days".to_owned())
    } else {
        Ok(duration)
    }
}
