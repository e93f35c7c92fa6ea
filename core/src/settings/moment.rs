//! Time zones, times of day and dates, as people write them.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use crate::text::plain;

/// `2027-01-08 Europe/Paris`, which lasts through that day; the same with `18:00`; or `2027-01-08T18:00:00Z`.
pub fn parse_end(text: &str) -> Result<Timestamp, String> {
    if let Ok(exact) = text.parse() {
        return Ok(exact);
    }
    let words: Vec<_> = text.split_whitespace().collect();
    let (day, time, zone) = match words[..] {
        [day, time, zone] => (day, Some(time), zone),
        [day, zone] => (day, None, zone),
        [day] if day.starts_with(|c: char| c.is_ascii_digit()) => return Err("it has no time zone".to_owned()),
        _ => return Err(String::new()),
    };
    end_of(day, time, &time_zone(zone)?)
}

/// Where the clocks show that time twice, the first is the safe one for a start.
pub(super) fn start_of(day: &str, time: Option<&str>, zone: &TimeZone) -> Result<Timestamp, String> {
    let (date, time) = date_and_time(day, time)?;
    let start = date.to_datetime(time.map_or(Ok(Time::midnight()), exact_time)?);
    zone.to_ambiguous_timestamp(start).compatible().map_err(|error| error.to_string())
}

/// With no time, the end of that day. Where the clocks show that time twice, the second is the safe one.
pub(super) fn end_of(day: &str, time: Option<&str>, zone: &TimeZone) -> Result<Timestamp, String> {
    let (date, time) = date_and_time(day, time)?;
    let end = match time.filter(|time| *time != "24:00") {
        Some(time) => date.to_datetime(exact_time(time)?),
        None => date.tomorrow().map_err(|error| error.to_string())?.into(),
    };
    zone.to_ambiguous_timestamp(end).later().map_err(|error| error.to_string())
}

/// Only with the year first: `01/02/2028` is in January or in February.
fn date_and_time<'a>(day: &'a str, time: Option<&'a str>) -> Result<(Date, Option<&'a str>), String> {
    let (day, time) = day.split_once(['T', 't']).filter(|_| time.is_none()).map_or((day, time), |(d, t)| (d, Some(t)));
    let dashed = day.replace(['/', '.'], "-");
    if dashed.split('-').next().is_none_or(|year| year.len() != 4) {
        return Err(format!("\"{}\" is no date with its year first, such as 2027-01-08", plain(day)));
    }
    let date =
        Date::strptime("%Y-%m-%d", dashed).map_err(|_| format!("\"{}\" is no date such as 2027-01-08", plain(day)))?;
    Ok((date, time))
}

pub(super) fn time_zone(name: &str) -> Result<TimeZone, String> {
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err("it has no time zone".to_owned());
    }
    // The database has EST, but with no summer time; and its Etc/GMT+2 is two hours behind.
    let capitals = name.to_ascii_uppercase();
    let is_abbreviation = (3..=4).contains(&name.len()) && capitals.ends_with('T') && capitals != "GMT";
    if is_abbreviation || capitals.starts_with("ETC/GMT") {
        return Err(format!("the zone \"{}\" is ambiguous; name a place, or UTC", plain(name)));
    }
    let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| format!("\"{}\" is no time zone", plain(name)))
}

/// As pasted from a ticket, it may have seconds.
fn exact_time(text: &str) -> Result<Time, String> {
    Time::strptime("%H:%M:%S", text)
        .ok()
        .filter(|_| text.len() == "00:00:00".len())
        .map_or_else(|| time_of_day(text), Ok)
}

pub(super) fn time_of_day(text: &str) -> Result<Time, String> {
    let text = text.trim();
    // "9:3" could be 9:03 or 9:30.
    let has_minutes = text.split_once(':').is_some_and(|(_, minutes)| minutes.len() == 2);
    let time = Time::strptime("%H:%M", text).ok().filter(|_| has_minutes);
    time.ok_or_else(|| format!("\"{}\" is no time from 00:00 to 23:59", plain(text)))
}
