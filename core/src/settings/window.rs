//! Maintenance windows: days, times of day and a zone.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, Zoned};

use crate::text::plain;

/// One or more weekly spans. It is open while any of them is.
#[derive(Clone, Debug)]
pub struct Window {
    text: String,
    spans: Vec<WeeklySpan>,
}

#[derive(Clone, Debug)]
struct WeeklySpan {
    /// The days on which it starts.
    days: Vec<Weekday>,
    start: Time,
    /// On the next day, if it is not after `start`.
    end: Time,
    zone: TimeZone,
}

impl Window {
    /// `None` while it is open; else when it next opens, in its own zone.
    pub fn closed_until(&self, now: Timestamp) -> Option<Zoned> {
        let openings = self.spans.iter().flat_map(|span| span.around(now));
        let (start, _) = openings.filter(|(_, end)| end.timestamp() > now).min()?;
        (start.timestamp() > now).then_some(start)
    }

    /// When an opening that includes `now` ends. Another may overlap it.
    pub fn closes(&self, now: Timestamp) -> Option<Timestamp> {
        let openings = self.spans.iter().flat_map(|span| span.around(now));
        let open = openings.filter(|(start, end)| start.timestamp() <= now && now < end.timestamp());
        open.map(|(_, end)| end.timestamp()).max()
    }
}

impl WeeklySpan {
    /// Its openings from yesterday on, for two weeks: a clock change can swallow one whole.
    fn around(&self, now: Timestamp) -> impl Iterator<Item = (Zoned, Zoned)> {
        let yesterday = now.to_zoned(self.zone.clone()).date().saturating_sub(1.day());
        let days = yesterday.series(1.day()).take(16).filter(|day| self.days.contains(&day.weekday()));
        days.filter_map(|day| {
            let last_day = if self.end > self.start { day } else { day.tomorrow().ok()? };
            let start = self.zone.to_zoned(day.to_datetime(self.start)).ok()?;
            let end = self.zone.to_zoned(last_day.to_datetime(self.end)).ok()?;
            (start < end).then_some((start, end))
        })
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spans = text.split([';', '\n']).map(str::trim).filter(|span| !span.is_empty());
        let spans: Vec<_> = spans.map(str::parse).collect::<Result<_, _>>()?;
        if spans.is_empty() {
            return Err("it has no span".to_owned());
        }
        Ok(Self { text: text.to_owned(), spans })
    }
}

impl FromStr for WeeklySpan {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (rest, zone) = text.rsplit_once(char::is_whitespace).ok_or("it has no time zone")?;
        let zone = TimeZone::get(zone).map_err(|_| format!("\"{}\" is no time zone", plain(zone)))?;
        let (days, times) = rest.split_at(rest.find(|c: char| c.is_ascii_digit()).ok_or("it has no times")?);
        let (start, end) = times.split_once('-').ok_or("it has no end")?;
        Ok(Self { days: weekdays(days)?, start: time_of_day(start)?, end: time_of_day(end)?, zone })
    }
}

fn weekdays(text: &str) -> Result<Vec<Weekday>, String> {
    if text.trim().is_empty() {
        return Ok(Weekday::Monday.cycle_forward().take(7).collect());
    }
    let mut days = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (weekday(first)?, weekday(last)?);
        days.extend(first.cycle_forward().take(usize::from(first.until(last).unsigned_abs()) + 1));
    }
    Ok(days)
}

fn weekday(text: &str) -> Result<Weekday, String> {
    let typed = text.trim().to_ascii_lowercase();
    let mut week = Weekday::Monday.cycle_forward().take(7);
    week.find(|day| typed.len() >= 2 && format!("{day:?}").to_ascii_lowercase().starts_with(&typed))
        .ok_or_else(|| format!("\"{}\" is no day", plain(text.trim())))
}

fn time_of_day(text: &str) -> Result<Time, String> {
    match text.trim() {
        "24:00" => Ok(Time::midnight()),
        text => Time::strptime("%H:%M", text).map_err(|_| format!("\"{}\" is no time of day", plain(text))),
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain(&self.text))
    }
}
