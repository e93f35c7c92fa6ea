//! What the fuzz targets share.

mod mutate;

use jiff::Timestamp;

pub use self::mutate::mutate_json;

/// 2027-03-01T22:00:00Z, around which the seeds' times lie.
pub const NOW: Timestamp = Timestamp::constant(1_803_938_400, 0);

/// A message must hold nothing that a terminal would obey.
#[track_caller]
pub fn assert_one_line(text: &str) {
    let is_obeyed = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    assert!(!text.contains(is_obeyed), "{text:?}");
}
