//! An SVG for a change ticket. It has no script, style sheet or link, and all text goes through [`Picture::text`].

use unicode_width::UnicodeWidthStr;

use super::axis::Axis;

pub const WIDTH: usize = 960;
pub const MARGIN: usize = 28;
/// Where the timeline starts.
pub const CHART: usize = 190;
/// The width of a column of the key, and of the figures.
pub const COLUMN: usize = 190;
pub const ROW: usize = 30;
pub const LINE: usize = 20;
/// A generous width for one character.
pub const CHARACTER: usize = 8;

pub const INK: &str = "#1f2933";
pub const FAINT: &str = "#616e7c";
pub const RULE: &str = "#e4e7eb";
pub const WORKERS: &str = "#2f74c0";
pub const CONTROL_PLANE: &str = "#6b54b3";
pub const DOWN: &str = "#d9822b";
pub const ALONE: &str = "#9aa5b1";
pub const BAD: &str = "#c62f2f";

#[derive(Default)]
pub struct Picture {
    pub shapes: Vec<String>,
    /// How far down it has been drawn.
    pub y: usize,
}

impl Picture {
    pub fn finish(self, title: &'static str) -> String {
        let (height, shapes) = (self.y + MARGIN, self.shapes.join("\n"));
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, 'DejaVu Sans', sans-serif" font-size="13">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" fill="white"/>
{shapes}
</svg>
"#
        )
    }

    pub fn text(&mut self, (x, y): (usize, usize), colour: &str, look: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let look = format!(r#"x="{x}" y="{y}" fill="{colour}" {look}"#);
        self.shapes.push(format!("<text {}>{text}</text>", look.trim_end()));
    }

    pub fn rectangle(&mut self, (x, y): (usize, usize), (width, height): (usize, usize), colour: &str) {
        self.shapes.push(format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>"#));
    }

    pub fn paragraph(&mut self, x: usize, colour: &str, text: &str) {
        let room = (WIDTH - MARGIN - x) / (CHARACTER - 1);
        let mut lines = Vec::<String>::new();
        for word in text.split(' ') {
            match lines.last_mut().filter(|line| line.width() + word.width() < room) {
                Some(line) => line.extend([" ", word]),
                None => lines.push(word.to_owned()),
            }
        }
        for line in lines {
            self.y += LINE;
            self.text((x, self.y), colour, "", &line);
        }
    }

    /// In the left column, on the next line. A long one keeps its end, which tells pools apart.
    pub fn label(&mut self, y: usize, colour: &str, label: &str) {
        let excess = label.chars().count().saturating_sub((CHART - MARGIN) / CHARACTER);
        let short = if excess == 0 {
            label.to_owned()
        } else {
            ['…'].into_iter().chain(label.chars().skip(excess + 1)).collect()
        };
        self.text((MARGIN, y), colour, "", &short);
    }

    /// Draws some rows, and then the axis behind them.
    pub fn over_axis(&mut self, axis: &Axis, rows: impl FnOnce(&mut Self)) {
        self.y += 44;
        let (top, behind) = (self.y, std::mem::take(&mut self.shapes));
        rows(self);
        let bars = std::mem::replace(&mut self.shapes, behind);
        for (position, label) in axis.ticks(9) {
            self.rectangle((CHART + position, top - 4), (1, self.y - top + 8), RULE);
            self.text((CHART + position, top - 10), FAINT, r#"font-size="11" text-anchor="middle""#, &label);
        }
        self.shapes.extend(bars);
    }

    /// What each colour means.
    pub fn key(&mut self, key: &[(&str, &str)]) {
        self.y += 26;
        for (x, (colour, meaning)) in (CHART..).step_by(COLUMN).zip(key) {
            self.rectangle((x, self.y - 10), (12, 12), colour);
            self.text((x + 18, self.y), FAINT, r#"font-size="11""#, meaning);
        }
    }
}
