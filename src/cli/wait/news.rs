//! The lines of progress that `wait` prints: one for a subject each time that it changes.

use std::collections::BTreeMap;

use pacer_core::model::{Cluster, Site, State};
use pacer_core::plan::Reason;

use super::awaited::{Awaited, name};
use crate::cli::status::document::Status;
use crate::cli::status::progress::{Progress, headline, plane_progress};

#[derive(Default)]
pub struct News {
    /// Those of the last status. One that goes and comes back is news again.
    warnings: Vec<String>,
    /// The last line about each subject.
    told: BTreeMap<(Topic, String), String>,
    /// The Machines that were in flight, by pool and name, each with its host.
    in_flight: BTreeMap<(String, String), String>,
}

/// A Cluster, its control plane and a pool may all have one name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    ControlPlane,
    Pool,
    Machine,
    /// Why an ending has yet to be confirmed.
    Confirmation,
}

impl News {
    pub fn of_status(&mut self, status: &Status, awaited: Awaited) -> Vec<String> {
        let fresh = status.warnings.iter().filter(|warning| !self.warnings.contains(warning));
        let mut lines: Vec<_> = fresh.map(|warning| format!("Warning: {warning}")).collect();
        self.warnings.clone_from(&status.warnings);
        for (name, plane) in awaited.control_planes(status).filter(|(_, plane)| plane.rollout.is_none()) {
            let rolling = plane_progress(plane).map(|(progress, headline)| format!("{progress} {headline}"));
            let state = rolling.or_else(|| plane.message.clone()).unwrap_or_else(|| "Idle".to_owned());
            lines.extend(self.about(Topic::ControlPlane, name, &state));
        }
        for (cluster, pool) in awaited.pools(status) {
            // The control plane has its own lines.
            let repeats = !awaited.is_one_pool && pool.has_reason(Reason::ControlPlaneBusy);
            let why =
                pool.message.as_ref().filter(|_| !repeats).map(|message| format!(": {message}")).unwrap_or_default();
            let state = format!("{} {}{why}", Progress::of_pool(pool), headline(pool));
            lines.extend(self.about(Topic::Pool, name(cluster, pool), &state));
        }
        lines
    }

    /// The start and the end of each rebuild, and whatever blocks it.
    pub fn of_machines(&mut self, status: &Status, site: &Site, awaited: Awaited) -> Vec<String> {
        let (mut lines, mut ended) = (Vec::new(), std::mem::take(&mut self.in_flight));
        for (cluster, pool) in awaited.pools(status) {
            for machine in pool.machines.iter().filter(|machine| machine.state.is_in_flight()) {
                let key = (name(cluster, pool), machine.name.clone());
                let host =
                    machine.host.as_ref().map(|host| format!(" on {host}")).or(ended.remove(&key)).unwrap_or_default();
                ended.remove(&key);
                let what = match machine.state {
                    State::UpdatingInPlace => "is being updated",
                    state if state.is_leaving() => "is being removed",
                    _ => "is being built",
                };
                let cause = machine.cause.as_ref().map(|cause| format!(" {cause}.")).unwrap_or_default();
                lines.extend(self.about(
                    Topic::Machine,
                    format!("{}  {}", key.0, key.1),
                    &format!("{what}{host}.{cause}"),
                ));
                self.in_flight.insert(key, host);
            }
        }
        for ((pool, name), host) in ended {
            let own = site.clusters.iter().filter(|cluster| pool.split('/').next() == Some(&cluster.namespace));
            let what = match own.flat_map(Cluster::machines).find(|machine| machine.name == name) {
                Some(machine) if machine.is_available() => "serves",
                Some(_) => "is not Available",
                None => "is gone",
            };
            let subject = format!("{pool}  {name}");
            lines.push(format!(
                "{subject}  {what}{}.",
                if what == "is gone" { host.replacen(" on ", " from ", 1) } else { host }
            ));
            self.told.remove(&(Topic::Machine, subject));
        }
        lines
    }

    /// The line, unless it was the last about this subject.
    pub fn about(&mut self, topic: Topic, subject: String, state: &str) -> Option<String> {
        let line = format!("{subject}  {state}");
        let last = self.told.insert((topic, subject), line.clone());
        (last.as_ref() != Some(&line)).then_some(line)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use pacer_core::model::{ControlPlane, Pool};
    use pacer_core::names::ENABLED;

    use super::*;
    use crate::cli::invocation::Invocation;
    use crate::cli::sight::Sight;
    use crate::cli::status::Question;

    #[test]
    fn nothing_is_told_twice_though_a_pool_has_the_name_of_its_control_plane() {
        let annotations = [(ENABLED.to_owned(), "true".to_owned())].into();
        let cluster = Cluster {
            namespace: "prod".into(),
            control_plane: Some(ControlPlane { name: "paris".into(), ..ControlPlane::default() }),
            pools: vec![Pool { name: "paris".into(), annotations, ..Pool::default() }],
            ..Cluster::default()
        };
        let site = Site { clusters: vec![cluster], ..Site::default() };
        let sight = Sight::of(site);
        let invocation = Invocation { program: "capi-pacer", flags: Vec::new() };
        let question = Question { target: None, selected: None, namespace: None, invocation: &invocation };
        let status = Status::of(&sight, &question, Timestamp::UNIX_EPOCH).unwrap();

        let (mut news, awaited) = (News::default(), Awaited { is_one_pool: false });
        assert_eq!(news.of_status(&status, awaited), ["prod/paris  Idle", "prod/paris  0/0 Up to date"]);
        assert_eq!(news.of_status(&status, awaited), [""; 0]);
    }
}
