//! Change freezes: stretches of days in which nothing starts.

use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

use super::moment::{end_of, start_of, time_zone};
use crate::text::plain;

#[derive(Clone, Debug)]
pub struct Freeze {
    text: String,
    /// By their start.
    spans: Vec<Span>,
}

#[derive(Clone, Debug)]
struct Span {
    start: Timestamp,
    end: Timestamp,
    zone: TimeZone,
}

impl Freeze {
    /// While it lasts: when it ends, in its own zone, with every span that follows on.
    pub fn until(&self, now: Timestamp) -> Option<Zoned> {
        let last = self.spans.iter().fold(None, |last: Option<&Span>, span| {
            let reached = last.map_or(now, |last| last.end);
            if span.start <= reached && reached < span.end { Some(span) } else { last }
        });
        last.map(|last| last.end.to_zoned(last.zone.clone()))
    }

    pub fn next_start(&self, now: Timestamp) -> Option<Timestamp> {
        self.spans.iter().map(|span| span.start).find(|start| *start > now)
    }
}

impl FromStr for Freeze {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spans = text.split([';', '\n']).map(str::trim).filter(|span| !span.is_empty());
        let mut spans: Vec<Span> = spans.map(str::parse).collect::<Result<_, _>>()?;
        spans.sort_by_key(|span| span.start);
        if spans.is_empty() { Err("it has no dates".to_owned()) } else { Ok(Self { text: text.to_owned(), spans }) }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (dates, zone) = text.rsplit_once(char::is_whitespace).ok_or("it has no time zone")?;
        let zone = time_zone(zone)?;
        // Editors turn a run of dots into an ellipsis, and a hyphen into a dash.
        let dates = dates.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let ends = ["...", "..", "…", "–", "—", " to ", " - "].iter().find_map(|between| dates.split_once(between));
        let (first, last) = ends.unwrap_or((&dates, &dates));
        let [(first, from), (last, to)] = [first, last]
            .map(str::trim)
            .map(|end| end.split_once(' ').map_or((end, None), |(day, time)| (day, Some(time))));
        if last.is_empty() {
            return Err("it has no end; a hold lasts until it is released".to_owned());
        }
        let (start, end) = (start_of(first, from, &zone)?, end_of(last, to, &zone)?);
        if start < end { Ok(Self { start, end, zone }) } else { Err("it ends before it starts".to_owned()) }
    }
}

impl fmt::Display for Freeze {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain(&self.text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn until(text: &str, now: &str) -> Option<String> {
        text.parse::<Freeze>().unwrap().until(now.parse().unwrap()).map(|end| end.timestamp().to_string())
    }

    #[test]
    fn both_days_are_included_however_they_are_typed() {
        for text in [
            "2027-12-20..2028-01-04 Europe/Paris",
            "2027-12-20 ... 2028-1-4  europe/paris;\r\n",
            "2027/12/20 To 2028/01/04 Europe/Paris",
            "2027-12-20T00:00 – 2028-01-04 24:00 Europe/Paris",
            "2027-12-31..2028-01-04 Europe/Paris; 2027-12-20 Europe/Paris; 2027-12-21..2027-12-31 Europe/Paris",
        ] {
            let ends = ["2027-12-19T22:59:59Z", "2027-12-19T23:00:00Z", "2028-01-04T22:59:59Z", "2028-01-04T23:00:00Z"];
            let end = || Some("2028-01-04T23:00:00Z".to_owned());
            assert_eq!(ends.map(|now| until(text, now)), [None, end(), end(), None], "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_names_its_cause() {
        for (text, cause) in [
            ("01/02/2028..03/02/2028 UTC", "year first"),
            ("2027-12-20..2028-01-04", "no time zone"),
            ("2027-12-20 .. 2028-01-04", "no time zone"),
            ("2027-12-20..2027-01-04 UTC", "ends before it starts"),
            ("2027-12-20..2027-12-19 UTC", "ends before it starts"),
            ("2027-12-20.. UTC", "no end"),
            ("2027-02-30 UTC", "no date"),
            ("2027-12-20..2028-01-04 CET", "ambiguous"),
        ] {
            let error = text.parse::<Freeze>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
