//! Names of objects, as people type them.

use anyhow::{Result, ensure};

/// A name as Kubernetes spells it. It goes into URLs and selectors, so nothing else may pass.
pub fn object_name(text: &str) -> Result<String> {
    let name = text.trim().to_ascii_lowercase();
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    ensure!(
        name.len() <= 253
            && name.starts_with(is_alphanumeric)
            && name.chars().all(|c| is_alphanumeric(c) || "-.".contains(c)),
        "\"{}\" is no name: one has up to 253 letters, digits, '-' and '.'",
        pacer_core::text::plain(text)
    );
    Ok(name)
}
