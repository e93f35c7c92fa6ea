use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::document::{History, Rollout};
use super::{render, svg, tables};

const NOW: Timestamp = Timestamp::constant(1_772_460_000, 0);

/// Two rebuilds, of which the second ended unwatched, with this text wherever a person or a host could put some.
fn history(text: &str) -> History {
    let at = |minute: u32| format!("2026-03-02T12:{minute:02}:00Z");
    let machine = |name, host: &str, is_old, outcome, stages| json!({"name": name, "isOld": is_old, "isGone": is_old, "host": host, "domain": text, "stages": stages, "outcome": outcome});
    let record = json!({
        "clusterName": "paris", "pool": "db", "revision": 2, "changes": ["version: v1.33.1 -> v1.34.1"],
        "started": at(0), "ended": at(50), "outcome": "Finished", "secondsHeld": {"AwaitingApproval": 240},
        "machines": [
            machine("db-a", "r1-07", true, "Removed", json!({"draining": at(1), "cleaning": at(3), "gone": at(8)})),
            machine("db-b", "r1-08", true, "NotSeen", json!({})),
            machine("db-c", "r1-07", false, "Serving", json!({"created": at(8), "joining": at(18), "available": at(21)})),
            machine("db-d", "r1-09", false, "Serving", json!({"created": at(35), "available": at(50)})),
        ],
        "acts": [{"at": at(25), "what": "Approval", "of": "2", "by": text, "reason": text}],
    });
    let mut history = History::default();
    history.rollouts.push(Rollout::of("prod", &serde_json::from_value(record).unwrap(), NOW));
    history
}

fn forms(history: &History) -> [String; 4] {
    let (zone, page) = (TimeZone::UTC, render::render(history, &TimeZone::UTC, "").join("\n"));
    [
        anstream::adapter::strip_str(&page).to_string(),
        tables::csv(history).unwrap(),
        tables::markdown(history, &zone, NOW, Some("a b.svg".as_ref())),
        svg::draw(history, &zone, NOW),
    ]
}

#[test]
fn the_report_says_which_servers_when_how_long_and_who() {
    insta::assert_snapshot!(forms(&history("ops"))[..3].join("\n\n"));
}

#[test]
fn text_stays_text_in_every_form() {
    let hostile = history("=cmd|'/C calc'!A0,\"\n\u{1b}[2J<script>[a](b) @all");
    assert!(!render::render(&hostile, &TimeZone::UTC, "").concat().contains("\u{1b}[2J"));
    let [_, sheet, markdown, picture] = forms(&hostile);
    let rows: Vec<_> = csv::Reader::from_reader(sheet.as_bytes()).into_records().map(Result::unwrap).collect();
    assert!(rows.len() == 2 && rows.iter().flatten().all(|cell| !cell.starts_with('=')), "{sheet}");
    assert!(rows[0][4].starts_with("'=cmd"), "{sheet}");
    assert!(["<script>", "[a](b)", "@all", "cmd|"].iter().all(|live| !markdown.contains(live)), "{markdown}");
    assert!(
        picture.contains("&lt;script&gt;") && !picture.contains(['\u{1b}']) && !picture.contains("<script"),
        "{picture}"
    );
}
