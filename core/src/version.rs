//! Kubernetes versions, parsed and compared as Cluster API does, quirks included.

use std::cmp::Ordering;

/// How many minors a kubelet may be behind its control plane.
pub const MAX_MINOR_SKEW: u64 = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(semver::Version);

impl Version {
    /// Accepts spaces, a leading `v`, leading zeros, and a missing minor or patch.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let numbers: Vec<u64> = numbers.split('.').map(|n| n.parse().ok()).collect::<Option<_>>()?;
        let full = match (numbers.as_slice(), suffix) {
            ([major], "") => format!("{major}.0.0"),
            ([major, minor], "") => format!("{major}.{minor}.0"),
            ([major, minor, patch], _) => format!("{major}.{minor}.{patch}{suffix}"),
            _ => return None,
        };
        full.parse().ok().map(Self)
    }

    pub fn minor(&self) -> u64 {
        self.0.minor
    }

    /// Build tags have no order that all providers share, so they do not count.
    pub fn is_later_than(&self, other: &Self) -> bool {
        self.0.cmp_precedence(&other.0).is_gt()
    }

    /// Whether a control plane that runs `running` and is asked for `self` counts as upgrading.
    pub fn is_upgrade_from(&self, running: &Self) -> bool {
        match self.0.cmp_precedence(&running.0) {
            Ordering::Equal => build_is_later(&self.0.build, &running.0.build),
            order => order.is_gt(),
        }
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// Numbers in a build tag are ordered. Words are not: any other word counts as later.
fn build_is_later(ours: &str, theirs: &str) -> bool {
    let (mut ours, mut theirs) = (ours.split_terminator('.'), theirs.split_terminator('.'));
    loop {
        let (our, their) = match (ours.next(), theirs.next()) {
            (Some(our), Some(their)) => (our, their),
            (our, _) => return our.is_some(),
        };
        match (our.parse::<u64>(), their.parse::<u64>()) {
            (Ok(our), Ok(their)) if our != their => return our > their,
            (Ok(_), Err(_)) => return false,
            (Err(_), _) if our != their => return true,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixed_versions_compare_as_upstream_does() {
        for (spec, status, upgrading) in [
            ("1.30.0", "v1.30.0", false),
            (" v1.30 ", "v1.30.00", false),
            ("v1.31.0", "v1.30.9", true),
            ("v1.30.0", "v1.31.0", false),
            ("v1.33.1+rke2r2", "v1.33.1+rke2r1", true),
            ("v1.33.1+rke2r1", "v1.33.1+rke2r2", true),
            ("v1.33.1+rke2r1", "v1.33.1+rke2r1", false),
            ("v1.33.1+k0s.1", "v1.33.1+k0s.0", true),
            ("v1.33.1+k0s.0", "v1.33.1+k0s.1", false),
            ("v1.33.1", "v1.33.1+k0s.0", false),
            ("v1.33.1+k0s.0", "v1.33.1", true),
            ("v1.33.1", "v1.33.1-k0s.0", true),
            ("v1.33.1+1", "v1.33.1+a", false),
            ("v1.33.1+a", "v1.33.1+1", true),
        ] {
            let [new, old] = [spec, status].map(|text| Version::parse(text).unwrap());
            assert_eq!(new.is_upgrade_from(&old), upgrading, "{spec} from {status}");
        }
    }

    #[test]
    fn what_upstream_cannot_parse_is_not_a_version() {
        for text in ["", "latest", "v1.30-rc1", "1.2.3.4"] {
            assert_eq!(Version::parse(text), None, "{text}");
        }
    }
}
