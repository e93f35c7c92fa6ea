//! Settings as people type them, and windows against the wall clocks of awkward zones.

use jiff::civil::{DateTime, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::MachineSet;

fn annotations(settings: &[(&str, &str)]) -> Annotations {
    settings.iter().map(|(name, value)| (format!("{PREFIX}{name}"), (*value).to_owned())).collect()
}

fn pool(settings: &[(&str, &str)], of_machine: &[(&str, &str)]) -> Pool {
    let machines = vec![Machine { name: "m".into(), annotations: annotations(of_machine), ..Machine::default() }];
    let sets = vec![MachineSet { machines, ..MachineSet::default() }];
    Pool { name: "workers".into(), annotations: annotations(settings), sets, ..Pool::default() }
}

fn cluster(settings: &[(&str, &str)]) -> Cluster {
    Cluster { name: "prod".into(), annotations: annotations(settings), ..Cluster::default() }
}

fn read(of_cluster: &[(&str, &str)], of_pool: &[(&str, &str)]) -> Settings {
    Settings::of_cluster(&cluster(of_cluster)).for_pool(&pool(of_pool, &[]))
}

/// One setting, on an object that takes it.
fn read_one(name: &str, value: &str) -> Settings {
    let on_cluster = SETTINGS.iter().any(|setting| setting.name == name && setting.places == [Place::Cluster]);
    if on_cluster { read(&[(name, value)], &[]) } else { read(&[], &[(name, value)]) }
}

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

#[test]
fn durations_mean_what_they_say() {
    for (typed, seconds) in [
        (" 30 s", 30),
        ("1m 30s", 90),
        ("1m30s\r\n", 90),
        ("90 min", 5400),
        ("1.5H", 5400),
        ("1 hour, 30 minutes", 5400),
        ("\u{feff}1d", 86_400),
        ("2\u{a0}Days", 172_800),
        ("1w", 604_800),
        ("0", 0),
    ] {
        let settings = read_one("settle", typed);
        assert_eq!((settings.settle.as_secs(), settings.mistakes), (seconds, vec![]), "{typed}");
    }
}

#[test]
fn case_and_spaces_change_nothing() {
    for (name, typed, clean) in [
        ("enabled", " True\n", "true"),
        ("max-unavailable", "25 %", "25%"),
        ("order", " +2 ", "2"),
        ("group", "DB ", "db"),
        ("replace", "Delete First", "delete-first"),
        ("canary", "1\r\n", "1"),
        ("forgive", "Forever", "forever"),
        ("skip", "nosparehost , ControlPlaneBusy,", "ControlPlaneBusy,NoSpareHost"),
    ] {
        assert_eq!(read_one(name, typed).mistakes, []);
        assert_eq!(format!("{:?}", read_one(name, typed)), format!("{:?}", read_one(name, clean)));
    }
    assert_eq!([Some("True"), Some("ture"), Some(" FALSE\n"), None].map(names::is_enabled), [true, true, false, false]);
}

#[test]
fn what_is_unreadable_or_ambiguous_names_the_key_the_cause_and_the_forms() {
    for (name, typed, cause) in [
        ("enabled", "yes", ""),
        ("settle", "30", "no unit"),
        ("soak", "1,500s", "comma"),
        ("soak", "1 month", "no fixed length"),
        ("soak", "-5m", "negative"),
        ("soak", " ", "empty"),
        ("forgive", "400d", "366 days"),
        ("canary", "10%", ""),
        ("canary", "-1", ""),
        ("max-unavailable", "0", "no limit or no rollout"),
        ("max-unavailable", "300%", "1% to 100%"),
        ("skip", "BudgetSpent", "\"BudgetSpent\" cannot be skipped"),
        ("window", "Mon-Fri 22:00-05:00", "no time zone"),
        ("window", "22:00 - 05:00", "no time zone"),
        ("window", "Sat 9:00-17:00; Sun 9:00-17:00 UTC", "no time zone"),
        ("window", "22:00-05:00 Europe/Pariss", "\"Europe/Pariss\" is no time zone"),
        ("window", "22:00-05:00 Etc/Unknown", "is no time zone"),
        ("window", "22:00-05:00 EST", "ambiguous"),
        ("window", "22:00-05:00 Etc/GMT+2", "ambiguous"),
        ("window", "T 22:00-05:00 UTC", "\"T\" is no day"),
        ("window", "Mon- 22:00-05:00 UTC", "is no day"),
        ("window", "10pm-5am UTC", "\"10pm\" is no time"),
        ("window", "9:3-17:00 UTC", "\"9:3\" is no time"),
        ("window", "Mon 24:00-05:00 UTC", "\"24:00\" is no time"),
        ("window", "22:00-22:00 UTC", "ends when it starts"),
        ("window", "Sat,Sun UTC", "no times"),
        ("window", ";", "no span"),
    ] {
        let forms = SETTINGS.iter().find(|setting| setting.name == name).unwrap().forms;
        let problem = read_one(name, typed).told();
        let names_all = problem.starts_with(&format!("{PREFIX}{name}=\"{typed}\"")) && problem.ends_with(forms);
        assert!(names_all && problem.contains(cause), "{name}={typed}: {problem}");
    }
}

#[test]
fn every_setting_has_a_length_limit() {
    for setting in SETTINGS {
        let value = "1".repeat(setting.max_length + 1);
        let problem = match setting.places[0] {
            Place::Machine => on_server(&[(setting.name, &value)], &[]).told(),
            _ => read_one(setting.name, &value).told(),
        };
        assert!(problem.contains(&format!("longer than {} bytes", setting.max_length)), "{problem}");
    }
}

#[test]
fn a_misspelt_or_misplaced_key_is_a_problem() {
    let problem = |of_cluster, of_pool| read(of_cluster, of_pool).told();
    assert!(problem(&[], &[("widnow", "x")]).contains("is not a setting; a MachineDeployment takes enabled, order"));
    assert!(problem(&[("Soak", "1h")], &[]).contains("on Cluster prod is not a setting"));
    assert!(problem(&[], &[("max-unavailable", "1")]).ends_with("workers belongs on the Cluster"));
    assert!(problem(&[("approved", "2")], &[]).ends_with("belongs on the MachineDeployment"));
    let on_machine = |settings| Settings::default().for_pool(&pool(&[], settings)).told();
    assert!(on_machine(&[("forgiv", "1h")]).ends_with("a Machine takes rank, keep, forgive"));
    assert_eq!(on_machine(&[("enabled", "true"), ("soak", "1h")]), "", "ClusterClass makes such copies");
}

#[test]
fn a_pool_inherits_overrides_or_turns_off_the_settings_of_its_cluster() {
    let defaults = [("window", "1:00-2:00 UTC"), ("canary", "1"), ("soak", "1m"), ("wait-for", "up")];
    let view = |s: Settings| (s.window.is_some(), s.canary, s.soak.map(|soak| soak.as_secs()), s.wait_for);
    assert_eq!(view(read(&defaults, &[("canary", "0")])), (true, Some(0), Some(60), Some("up".into())));
    let off = [("window", "Always"), ("canary", "none"), ("soak", "none"), ("wait-for", "none")];
    assert_eq!(view(read(&defaults, &off)), (false, None, None, None));
}

#[test]
fn settings_that_protect_nothing_earn_a_warning() {
    assert!(idle_on_cluster(&cluster(&[("enabled", "true")])).next().is_some());
    assert!(idle_on_pool(&pool(&[("soak", "1h")], &[])).is_some());
    assert!(idle_on_pool(&pool(&[], &[("forgive", "forever")])).unwrap().starts_with(names::FORGIVE));
    assert_eq!(idle_on_pool(&pool(&[("enabled", "false"), ("soak", "1h")], &[])), None);
}

#[test]
fn windows_as_people_type_them_open_when_the_clean_form_does() {
    for (typed, clean) in [
        ("mon-fri 22:00 - 05:00 europe/paris", "Mon,Tue,Wed,Thu,Fri 22:00-05:00 Europe/Paris"),
        ("Monday 9:00–17:00  utc", "Mon 09:00-17:00 UTC"),
        ("Fri - Mon,\t9:00-24:00 UTC;", "Mon,Fri,Sat,Sun 09:00-00:00 UTC"),
        ("Tues Thursdays 1:00-2:00 UTC\r\nSa 1:00-2:00 UTC\r\n", "Tue,Thu,Sat 01:00-02:00 UTC"),
        ("1:00-2:00 GMT", "Mon-Sun 01:00-02:00 UTC"),
    ] {
        let (ours, theirs) = (typed.parse::<Window>().unwrap(), clean.parse::<Window>().unwrap());
        for now in at("2026-03-02T00:00Z").series(30.minutes()).take(7 * 48) {
            assert_eq!(ours.closed_until(now), theirs.closed_until(now), "{typed} at {now}");
        }
    }
}

#[test]
fn a_window_opens_and_closes_by_the_wall_clock() {
    // In 2026, Paris skips 02:00 to 03:00 on Sunday 29 March, and has that hour twice on 25 October.
    for (span, now, opens, closes) in [
        ("Mon-Fri 22:00-05:00", "2026-03-06T12:00Z", "2026-03-06T21:00Z", "2026-03-07T04:00Z"),
        ("Mon-Fri 22:00-05:00", "2026-03-07T04:00Z", "2026-03-09T21:00Z", "2026-03-10T04:00Z"),
        ("Sat 22:00-05:00", "2026-03-28T12:00Z", "2026-03-28T21:00Z", "2026-03-29T03:00Z"),
        ("Sun 02:30-04:00", "2026-03-28T12:00Z", "2026-03-29T01:00Z", "2026-03-29T02:00Z"),
        ("Sun 01:00-02:30", "2026-03-28T12:00Z", "2026-03-29T00:00Z", "2026-03-29T01:00Z"),
        ("Sun 02:10-02:50", "2026-03-22T12:00Z", "2026-04-05T00:10Z", "2026-04-05T00:50Z"),
        ("Sun 02:10-02:50", "2026-10-24T12:00Z", "2026-10-25T00:10Z", "2026-10-25T00:50Z"),
        ("Sun 02:10-02:50", "2026-10-25T01:20Z", "2026-11-01T01:10Z", "2026-11-01T01:50Z"),
    ] {
        let window: Window = format!("{span} Europe/Paris").parse().unwrap();
        assert_eq!(window.closed_until(at(now)).map(|time| time.timestamp()), Some(at(opens)), "{span} at {now}");
        assert_eq!(window.closes(at(opens)), Some(at(closes)), "{span} at {now}");
    }
}

/// Clock changes at night, at midnight, of half an hour, in the southern summer, and of a whole day.
const ZONES: [&str; 7] = [
    "Europe/Paris",
    "America/New_York",
    "America/Havana",
    "America/Santiago",
    "Australia/Lord_Howe",
    "Africa/Casablanca",
    "Pacific/Apia",
];

/// The latest time that the zone's clocks have shown: an hour that is repeated does not count again.
fn latest_shown(zone: &TimeZone, now: Timestamp) -> DateTime {
    let last_change = zone.preceding(now + 1.second()).next().unwrap().timestamp();
    zone.to_datetime(now).max(zone.to_datetime(last_change - 1.second()))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_window_follows_the_wall_clock_across_clock_changes(
        name in select(&ZONES[..]),
        nth_change in 0..8_usize,
        days in 1..128_u8,
        // In quarters of an hour, and most often in the night, when clocks change.
        start in prop_oneof![0..16, 0..96],
        length in prop_oneof![1..12, 1..96],
    ) {
        let zone = TimeZone::get(name).unwrap();
        let change = zone.following(at("2011-01-01T00:00Z")).nth(nth_change).unwrap().timestamp();
        let is_chosen = |day: Weekday| days >> day.to_monday_zero_offset() & 1 == 1;
        let week = Weekday::Monday.cycle_forward().take(7);
        let chosen: Vec<_> = week.filter(|day| is_chosen(*day)).map(|day| format!("{day:?}")).collect();
        let clock = |quarter: i32| format!("{}:{:02}", quarter / 4 % 24, quarter % 4 * 15);
        let window: Window = format!("{} {}-{} {name}", chosen.join(","), clock(start), clock(start + length)).parse().unwrap();
        let is_open = |now| {
            let shifted = latest_shown(&zone, now) - (start * 15).minutes();
            is_chosen(shifted.weekday()) && i32::from(shifted.hour()) * 60 + i32::from(shifted.minute()) < length * 15
        };

        let moments: Vec<_> = (change - 24.hours()).series(15.minutes()).take(2 * 96).collect();
        for pair in moments.windows(2) {
            let (now, opens) = (pair[0], window.closed_until(pair[0]).map(|time| time.timestamp()));
            prop_assert_eq!(opens.is_none(), is_open(now), "{} at {}", window, now);
            match opens {
                Some(opens) => prop_assert!(is_open(opens) && (opens == pair[1]) == is_open(pair[1])),
                None => prop_assert!(is_open(pair[1]) || window.closes(now) == Some(pair[1])),
            }
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts_however_it_is_spelt(
        (days, hours, minutes, seconds) in (0..300_i64, 0..99_i64, 0..999_i64, 0..999_i64),
        units in select(&[["d", "h", "m", "s"], ["D", "Hr", "MIN", "Sec"], ["days", "hours", "minutes", "seconds"]][..]),
        gap in "[ \t]{0,2}",
    ) {
        let parts = [days, hours, minutes, seconds].into_iter().zip(units);
        let typed = parts.map(|(count, unit)| format!("{count}{gap}{unit}")).collect::<Vec<_>>().join(&gap);
        prop_assert_eq!(parse_duration(&typed).unwrap().as_secs(), ((days * 24 + hours) * 60 + minutes) * 60 + seconds);
    }

    #[test]
    fn no_text_panics_or_brings_a_control_code_into_a_message(
        name in prop_oneof![4 => select(SETTINGS.iter().map(|s| s.name.to_owned()).collect::<Vec<_>>()), 1 => "(?s).{0,8}"],
        value in "(?s)(.|[0-9:;, %-]|\x1b|\u{9b}|\u{202e}|\r\n|Mon|1:00-2:00| UTC|h){0,12}",
    ) {
        let settings = read_one(&name, &value);
        let shown = settings.told() + &settings.window.map(|window| window.to_string()).unwrap_or_default();
        prop_assert!(!shown.contains(|c: char| c.is_control() || c == '\u{202e}'), "{shown:?}");
    }
}

impl Settings {
    fn told(&self) -> String {
        self.mistakes.iter().map(ToString::to_string).collect()
    }
}

fn on_server(of_machine: &[(&str, &str)], of_host: &[(&str, &str)]) -> Settings {
    let ours = |all: &[(&str, &str)]| {
        all.iter().map(|(name, value)| (format!("{PREFIX}{name}"), (*value).to_owned())).collect()
    };
    let host = Host { name: "h".into(), annotations: ours(of_host), ..Host::default() };
    Settings::of_server(&Machine { annotations: ours(of_machine), ..Machine::default() }, Some(&host))
}

#[test]
fn a_keep_lasts_through_the_day_that_it_names() {
    for (typed, end) in [
        ("until 2027-01-08 Europe/Paris", "2027-01-08T23:00:00Z"),
        (" Until  2027-1-8   europe/paris\r\n", "2027-01-08T23:00:00Z"),
        ("until 2027-01-08 18:00 UTC", "2027-01-08T18:00:00Z"),
        ("until 2027-01-08T18:00 Asia/Tokyo", "2027-01-08T09:00:00Z"),
        ("until 2027-01-08T18:00:00+01:00", "2027-01-08T17:00:00Z"),
        ("until 2027-10-31 02:30 Europe/Paris", "2027-10-31T01:30:00Z"),
    ] {
        let settings = on_server(&[("keep", typed)], &[]);
        assert_eq!((settings.keep, settings.told()), (end.parse().ok(), String::new()), "{typed}");
    }
}

#[test]
fn a_keep_that_cannot_be_read_keeps_and_says_why() {
    for (typed, cause) in [
        ("until 2027-01-08", "it has no time zone"),
        ("until 2027-01-08 18:00", "it has no time zone"),
        ("until 2027-01-08 CET", "is ambiguous"),
        ("until 08-01-27 UTC", "is no date"),
        ("until 2027-02-30 UTC", "is no date"),
        ("true", "write forever"),
        ("", "it is empty"),
    ] {
        let settings = on_server(&[], &[("keep", typed)]);
        assert_eq!(settings.keep, Some(Timestamp::MAX), "{typed}");
        assert!(settings.told().contains("on host h") && settings.told().contains(cause), "{}", settings.told());
    }
}

#[test]
fn a_machine_counts_before_its_host() {
    let host = [("rank", "2"), ("keep", "Forever")];
    let read = |of_machine| Some(on_server(of_machine, &host)).map(|settings| (settings.rank, settings.keep));
    assert_eq!(read(&[]), Some((2, Some(Timestamp::MAX))));
    assert_eq!(read(&[("rank", "-1"), ("keep", "none")]), Some((-1, None)));
}

#[test]
fn a_freeze_lasts_from_its_first_day_through_its_last_however_it_is_typed() {
    let typed = [
        "2027-12-23..2028-01-02 Europe/Paris",
        " 2027-12-23 to 2028-01-02  europe/paris\r\n",
        "2027-12-22T23:00:00..2028-01-02T23:00:00 UTC",
        "2027/12/23 – 2028/01/02 Europe/Paris",
        "2028-01-01..2028-01-02 Europe/Paris; 2027-12-23 00:00…2027-12-31 24:00 Europe/Paris",
    ];
    for text in typed {
        let freeze = read_one("freeze", text).freeze.expect(text);
        let ends = ["2027-12-22T22:59:59Z", "2027-12-22T23:00:00Z", "2028-01-02T23:00:00Z"]
            .map(|now| freeze.until(at(now)).map(|end| end.timestamp()));
        assert_eq!(ends, [None, Some(at("2028-01-02T23:00:00Z")), None], "{text}");
    }
}

#[test]
fn a_freeze_that_is_ambiguous_names_the_cause() {
    for (text, cause) in [
        ("01/02/2028 UTC", "year first"),
        ("2027-12-23..2028-01-02", "no time zone"),
        ("2027-12-23 to 2028-01-02", "zone"),
        ("2028-01-02..2027-12-23 UTC", "ends before it starts"),
        ("2027-12-23.. UTC", "no end"),
    ] {
        let told = read_one("freeze", text).told();
        assert!(told.contains(cause), "{told}");
    }
}
