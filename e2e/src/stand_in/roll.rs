//! The states that a KubeadmControlPlane passes through as it rolls, including those that look finished and are not.

/// What must happen to a Machine before the state is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Nothing,
    Created,
    Joined,
    Deleted,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub cause: Cause,
    pub total: usize,
    pub up_to_date: usize,
    pub available: usize,
    /// The condition and the version both clear as soon as the last old Machine counts as up to date.
    pub outdated: bool,
}

impl Step {
    pub fn idle(replicas: usize) -> Self {
        Self { cause: Cause::Nothing, total: replicas, up_to_date: replicas, available: replicas, outdated: false }
    }
}

pub fn steps(n: usize, surge: bool) -> Vec<Step> {
    use Cause::{Created, Deleted, Gone, Joined, Nothing};
    let mut states = vec![(Nothing, n, 0, n)];
    for done in 0..n {
        let last = done + 1 == n;
        if surge {
            states.push((Created, n + 1, done + 1, n));
            states.push((Joined, n + 1, done + 1, n + 1));
            states.push((Deleted, n + 1, done + 1, n));
            states.extend(last.then_some((Nothing, n + 1, n + 1, n)));
            states.push((Gone, n, done + 1, n));
        } else {
            states.push((Deleted, n, done, n - 1));
            states.extend(last.then_some((Nothing, n, n, n - 1)));
            states.push((Gone, n - 1, done, n - 1));
            states.push((Created, n, done + 1, n - 1));
            states.push((Joined, n, done + 1, n));
        }
    }
    let step = |(cause, total, up_to_date, available)| Step {
        cause,
        total,
        up_to_date,
        available,
        outdated: up_to_date < total,
    };
    states.into_iter().map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters(surge: bool) -> String {
        let text = |step: &Step| format!("{}/{}/{}", step.total, step.up_to_date, step.available);
        steps(3, surge).iter().map(text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_roll_ends_with_the_states_seen_on_the_real_controller() {
        assert!(counters(true).ends_with("4/3/3 4/4/3 3/3/3"));
        assert!(counters(false).ends_with("3/2/2 3/3/2 2/2/2 3/3/2 3/3/3"));
    }
}
