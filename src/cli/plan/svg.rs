//! The plan document as a picture.

use jiff::tz::TimeZone;
use pacer_core::text::some_of;

use super::document::{Lane, Outcome, Plan};
use super::words::{COMPARED, approvals, clock, comparison, edit, failures, headline, other_objects, remarks};
use super::words::{sources, verdict, waits_for};
use crate::cli::axis::Axis;
use crate::cli::picture::{
    ALONE, BAD, CHARACTER, CHART, COLUMN, CONTROL_PLANE, DOWN, FAINT, INK, LINE, MARGIN, Picture, ROW, RULE, WIDTH,
    WORKERS,
};

/// The height of a graph of the workers that are down.
const GRAPH: usize = 44;

pub fn draw(plan: &Plan, zone: &TimeZone) -> String {
    let mut picture = Picture { y: 42, ..Picture::default() };
    let colour = if plan.paced.finish.is_some() { INK } else { BAD };
    picture.text((MARGIN, picture.y), colour, r#"font-size="19" font-weight="bold""#, &verdict(plan, zone));
    let mut clusters: Vec<_> = plan.lanes.iter().map(Lane::home).collect();
    clusters.dedup();
    picture.y += 4;
    picture.paragraph(
        MARGIN,
        FAINT,
        &format!("Cluster {}, starting {}", some_of(&clusters), clock(plan, plan.start, zone)),
    );
    if plan.has_timeline() && plan.paced.end > plan.start {
        picture.chart(plan, &Axis::of(plan, WIDTH - CHART - MARGIN, zone), clusters.len() > 1);
    }
    if plan.has_timeline() {
        picture.figures(plan);
    }
    picture.details(plan, zone);
    picture.finish("Rollout forecast")
}

impl Picture {
    fn chart(&mut self, plan: &Plan, axis: &Axis, names_clusters: bool) {
        self.over_axis(axis, |picture| {
            let mut home = String::new();
            for lane in plan.lanes.iter().filter(|lane| lane.moves()) {
                if names_clusters && std::mem::replace(&mut home, lane.home()) != home {
                    picture.paragraph(MARGIN, FAINT, &home);
                }
                picture.bar(plan, lane, axis);
            }
            picture.y += 8;
            let most = plan.paced.most_down.max(plan.cluster_api_alone.most_down).max(1);
            picture.graph("Workers down", &plan.paced, most, DOWN, axis);
            picture.graph("Cluster API alone", &plan.cluster_api_alone, most, ALONE, axis);
        });
        self.key(&[
            (CONTROL_PLANE, "control plane rebuilding"),
            (WORKERS, "workers rebuilding"),
            (RULE, "waiting, and for what"),
        ]);
        if !plan.approvals.is_empty() {
            self.diamond(CHART + 3 * COLUMN + 6, self.y - 4);
            self.text((CHART + 3 * COLUMN + 18, self.y), FAINT, r#"font-size="11""#, "approval");
        }
    }

    fn bar(&mut self, plan: &Plan, lane: &Lane, axis: &Axis) {
        let (top, baseline) = (self.y + 5, self.y + 20);
        self.label(baseline, INK, &lane.label);
        let busy = if lane.is_pool() { WORKERS } else { CONTROL_PLANE };
        let mut spans: Vec<_> = lane.spans.iter().collect();
        // A short rebuild must not vanish under the wait that follows it.
        spans.sort_by_key(|span| span.held.is_none());
        for span in spans {
            let (from, width) = (axis.position(span.from), axis.position(span.to) - axis.position(span.from));
            match span.held.as_deref().map(waits_for) {
                None => self.rectangle((CHART + from, top), (width.max(1), 20), busy),
                Some(_) if width == 0 => {}
                Some(word) => {
                    self.rectangle((CHART + from, top), (width, 20), RULE);
                    if width >= word.len() * (CHARACTER - 1) {
                        self.text(
                            (CHART + from + width / 2, baseline - 1),
                            FAINT,
                            r#"font-size="11" text-anchor="middle""#,
                            word,
                        );
                    }
                }
            }
        }
        plan.approvals_of(lane).for_each(|stop| self.diamond(CHART + axis.position(stop.at), top + 10));
        if lane.obstacle.is_some() {
            let x = CHART + lane.spans.last().map_or(0, |last| axis.position(last.to));
            self.shapes
                .push(format!(r#"<path d="M{x} {top}m3 4l12 12m0-12l-12 12" stroke="{BAD}" stroke-width="3"/>"#));
        }
        self.y += ROW;
        for span in &lane.domains {
            let (from, width) = (axis.position(span.from), axis.position(span.to) - axis.position(span.from));
            self.rectangle((CHART + from, self.y - 2), (1, 12), FAINT);
            let name: String = span.domain.chars().take(width / CHARACTER).collect();
            self.text((CHART + from + 4, self.y + 8), FAINT, r#"font-size="11""#, &name);
        }
        self.y += if lane.domains.is_empty() { 0 } else { 12 };
    }

    fn diamond(&mut self, x: usize, y: usize) {
        self.shapes.push(format!(r##"<path d="M{x} {y}m0-8l7 8-7 8-7-8z" fill="#f7c948" stroke="{INK}"/>"##));
    }

    fn graph(&mut self, label: &str, outcome: &Outcome, most: u32, colour: &str, axis: &Axis) {
        self.y += GRAPH + 8;
        let floor = self.y;
        self.label(floor - 18, INK, label);
        self.text((MARGIN, floor - 3), FAINT, r#"font-size="11""#, &format!("at most {}", outcome.most_down));
        let mut levels: Vec<_> = (CHART..).zip(axis.levels(outcome)).collect();
        levels.dedup_by_key(|(_, down)| *down);
        let step = |(x, down): (usize, u32)| format!("H{x}V{}", floor - GRAPH * down as usize / most as usize);
        let steps: Vec<_> = levels.into_iter().map(step).collect();
        let (steps, end) = (steps.concat(), CHART + axis.width);
        self.shapes.push(format!(r#"<path d="M{CHART} {floor}{steps}H{end}V{floor}z" fill="{colour}"/>"#));
        self.rectangle((CHART, floor), (axis.width, 1), ALONE);
    }

    fn figures(&mut self, plan: &Plan) {
        self.y += 40;
        for (x, heading) in (CHART..).step_by(COLUMN).zip(COMPARED) {
            self.text((x, self.y), FAINT, "", heading);
        }
        for ((label, figures), look) in comparison(plan).into_iter().zip([r#"font-weight="bold""#, ""]) {
            self.y += LINE;
            self.label(self.y, INK, label);
            (CHART..).step_by(COLUMN).zip(figures).for_each(|(x, figure)| self.text((x, self.y), INK, look, &figure));
        }
    }

    fn details(&mut self, plan: &Plan, zone: &TimeZone) {
        for lane in plan.lanes.iter().filter(|lane| lane.rolls || lane.moves()) {
            let details = remarks(lane).chain(lane.causes.iter().map(edit)).map(|line| (FAINT, line));
            self.section(&lane.label, [(INK, headline(lane))].into_iter().chain(details));
        }
        self.section("It also", other_objects(plan).into_iter().map(|line| (INK, line)));
        let failures =
            failures(plan).map(|(subject, reason, message)| (BAD, format!("{subject}: {reason}: {message}")));
        self.section("What stops it", failures);
        self.section("Not sure", plan.findings.doubts.iter().map(|doubt| (BAD, doubt.clone())));
        for remedy in &plan.remedies {
            self.section("It finishes if you", remedy.steps.iter().map(|step| (INK, step.clone())));
        }
        self.section("Approvals", approvals(plan, zone).into_iter().map(|stop| (INK, stop)));
        self.section(
            "Times",
            sources(plan).map(|(stage, time, source)| (FAINT, format!("{time} to {stage}, {source}"))),
        );
        self.section("Notes", plan.findings.notes.iter().map(|note| (FAINT, note.clone())));
    }

    fn section(&mut self, label: &str, paragraphs: impl IntoIterator<Item = (&'static str, String)>) {
        for (position, (colour, text)) in paragraphs.into_iter().enumerate() {
            if position == 0 {
                self.y += 10;
                self.label(self.y + LINE, INK, label);
            }
            self.paragraph(CHART, colour, &text);
        }
    }
}
