//! Annotations into settings, and the other small texts: marks, versions and names.
//! The input is a setting's name, `=` and its value.

#![no_main]

use jiff::{SignedDuration, Timestamp};
use pacer_core::marks::Marks;
use pacer_core::model::{Cluster, Pool};
use pacer_core::names::PREFIX;
use pacer_core::settings::{Budget, Settings, Window, parse_duration};
use pacer_core::text::{self, plain};
use pacer_core::version::Version;
use pacer_fuzz::assert_one_line;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (name, value) = input.split_once('=').unwrap_or(("", input));
    setting(name, value);
    duration(value);
    window(value);
    drop(pacer_core::settings::parse_end(value));
    budget(value);
    marks(value);
    version(name, value);
    shown(input);
});

/// As the annotation of both a Cluster and its pool, with the problems apart.
fn read(name: &str, value: &str) -> (String, Vec<String>) {
    let (mut cluster, mut pool) = (Cluster::default(), Pool::default());
    cluster.annotations.insert(format!("{PREFIX}{name}"), value.to_owned());
    pool.annotations.clone_from(&cluster.annotations);
    let mut settings = Settings::of_cluster(&cluster).for_pool(&pool);
    // A window keeps its text, so it is compared by what it does.
    let window = settings.window.take().map(|window| window.closed_until(pacer_fuzz::NOW));
    let problems = std::mem::take(&mut settings.mistakes).iter().map(ToString::to_string).collect::<Vec<_>>();
    (format!("{settings:?} {window:?}"), problems)
}

fn setting(name: &str, value: &str) {
    let meaning = |value: &str| {
        let (settings, problems) = read(name, value);
        assert_one_line(&problems.concat());
        (settings, problems.len())
    };
    let bare = value.trim_start_matches('\u{feff}');
    let expected = meaning(value);
    assert_eq!(meaning(&format!("\u{feff} \t{bare}\r\n")), expected, "the space around a value counts");
    // A query is not ours to read, a label's key has a case, and `forgive` refuses a capital M, which could mean months.
    if !(["wait-for", "domain"].contains(&name) || (name == "forgive" && value.contains(['m', 'M']))) {
        assert_eq!(meaning(&value.to_ascii_uppercase()), expected, "letter case counts");
    }
}

fn duration(value: &str) {
    let Ok(duration) = parse_duration(value) else { return };
    assert!((SignedDuration::ZERO..=SignedDuration::from_hours(366 * 24)).contains(&duration));
    assert_eq!(parse_duration(&text::duration(duration)), Ok(duration));
}

fn window(value: &str) {
    let Ok(window) = value.parse::<Window>() else { return };
    assert_one_line(&window.to_string());
    // The days before clocks change in America and Europe, in spring and autumn.
    for day in ["2027-03-13", "2027-03-27", "2027-10-30", "2027-11-06"] {
        let now: Timestamp = format!("{day}T23:30:00Z").parse().unwrap();
        let opens = window.closed_until(now).map(|opens| opens.timestamp());
        assert_eq!(opens.is_none(), window.closes(now).is_some(), "it is both open and closed, or neither, at {now}");
        if let Some(opens) = opens {
            assert!(now < opens && window.closes(opens) > Some(opens), "it does not open at {opens}");
            assert_eq!(window.closes(opens - SignedDuration::from_secs(1)), None, "it opens before {opens}");
        }
    }
}

fn budget(value: &str) {
    let Ok(budget) = value.parse::<Budget>() else { return };
    assert!([0, 1, 99, u32::MAX].iter().all(|&workers| budget.of(workers) > 0), "nothing could ever roll");
}

fn marks(value: &str) {
    let marks = Marks::read(|_| Some(value));
    assert!(marks.rollout.is_some(), "an unreadable stamp is still a stamp");
    let stored = marks.annotations();
    assert_eq!(Marks::read(|key| stored.iter().find(|(name, _)| *name == key)?.1.as_deref()), marks);
}

fn version(ours: &str, theirs: &str) {
    let Some(running) = Version::parse(theirs) else { return };
    assert!(!running.is_upgrade_from(&running));
    assert_eq!(Version::parse(&format!(" {theirs}\n")).as_ref(), Some(&running));
    // Only build tags have no order.
    if let Some(asked) = Version::parse(ours).filter(|asked| asked.is_upgrade_from(&running)) {
        assert!(!running.is_upgrade_from(&asked) || (ours.contains('+') && theirs.contains('+')));
    }
}

fn shown(input: &str) {
    let shown = plain(input);
    assert_one_line(&shown);
    assert!(shown.chars().count() <= 200 * r"\u{10ffff}".len() + "...".len());
}
