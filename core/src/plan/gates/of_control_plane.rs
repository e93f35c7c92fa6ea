//! The same gates, as they close for a paced control plane.
//!
//! While its version is pending, preflight refuses every new worker. With a budget of 1, a worker that is
//! missing then would wait for the control plane, and the control plane for that worker. So such a worker,
//! which is *stranded*, does not count against it in the budget, `soak` or `--max-rebuilds`.

use super::wave::Heading;
use super::{domain, faults, freeze, operator, soak, wait_for, wave, window};
use crate::model::{Machine, State, count};
use crate::names::SKIP_PREFLIGHT;
use crate::plan::closed::{ClosedGate, Kept};
use crate::plan::facts::{ControlPlaneFacts, ControlPlaneStep, MachineFacts};
use crate::plan::intent::Intent;
use crate::plan::planned::{Planned, PoolIndex};
use crate::plan::reason::Reason;
use crate::settings::{Place, Settings, holds};
use crate::text::some_of;

pub struct Gates<'a> {
    pub planned: &'a Planned<'a>,
    pub cluster: usize,
    pub facts: &'a ControlPlaneFacts<'a>,
}

impl Gates<'_> {
    /// With no step, only those that are closed whatever it would be.
    pub fn closed(&self, step: Option<&ControlPlaneStep>) -> Vec<ClosedGate> {
        let reasons = Reason::ALL.into_iter().filter(|reason| self.facts.is_under_way() || reason.matters_at_rest());
        reasons.filter_map(|reason| self.for_any_step(reason).or_else(|| self.for_step(reason, step?))).collect()
    }

    /// What the operator should know while it waits at these gates.
    pub fn remarks(&self, gates: &[ClosedGate]) -> Vec<String> {
        let stops_workers =
            self.facts.plane.upgrading_from().is_some() && self.pools().any(|pool| pool.facts.awaits_control_plane);
        let cost = "Cluster API repairs and adds no worker until the control plane has its new version.";
        let stranded = self.pools().filter(|pool| pool.missing() > missing(pool)).map(|pool| &pool.facts.pool.name);
        let is_blamed = gates.iter().any(|gate| matches!(gate.reason(), Reason::GateClosed | Reason::OtherDomainDown));
        let way_out = Some(some_of(stranded)).filter(|pools| is_blamed && !pools.is_empty()).map(|pools| {
            format!("So {pools} cannot replace its missing worker: revert the version, give it {SKIP_PREFLIGHT}, or lift the gate.")
        });
        stops_workers.then(|| cost.to_owned()).into_iter().chain(way_out).collect()
    }

    fn for_any_step(&self, reason: Reason) -> Option<ClosedGate> {
        let ControlPlaneFacts { cluster, plane, settings, clock, notes, .. } = self.facts;
        match reason {
            Reason::NotEnforced => faults::not_enforced_in(cluster),
            Reason::CannotWrite => plane.write_failure.clone().map(ClosedGate::CannotWrite),
            Reason::InvalidSetting => {
                (!settings.mistakes.is_empty()).then(|| ClosedGate::InvalidSetting(settings.mistakes.clone()))
            }
            Reason::CannotRead => {
                cluster.unreadable().next().map(|_| ClosedGate::CannotRead(cluster.unreadable().cloned().collect()))
            }
            Reason::ClusterUnreachable => cluster.disconnected.then_some(ClosedGate::ClusterUnreachable),
            Reason::HeldByOperator => {
                let own = operator::holders(Place::Cluster, &cluster.name, holds(&cluster.annotations));
                let of_machines =
                    plane.live().flat_map(|m| operator::holders(Place::Machine, &m.name, holds(&m.annotations)));
                Some(own.chain(of_machines).collect::<Vec<_>>())
                    .filter(|all| !all.is_empty())
                    .map(ClosedGate::HeldByOperator)
            }
            Reason::Kept => self.kept(),
            // One commit may edit a later wave a moment before an earlier one.
            Reason::Settling => {
                let (settle, began) = (settings.settle, notes.began.filter(|_| settings.wave.is_some())?);
                clock.within(settle, began).map(|until| ClosedGate::Settling { settle, until })
            }
            Reason::WaitingForWave => {
                let version = plane.upgrading_from().and(plane.version.as_ref());
                wave::closed(self.planned, self.cluster, &Heading::ControlPlane(version))
            }
            Reason::Frozen => freeze::closed(settings, clock),
            Reason::OutsideWindow => window::closed(settings, clock),
            _ => None,
        }
    }

    fn for_step(&self, reason: Reason, step: &ControlPlaneStep) -> Option<ClosedGate> {
        let (ControlPlaneFacts { cluster, plane, settings, clock, .. }, usage) = (self.facts, &self.planned.usage);
        let used = usage.clusters[self.cluster];
        let rebuilds = || self.pools().map(|pool| self.rebuilds(pool)).sum::<u32>();
        match reason {
            Reason::ControlPlaneBusy => {
                let down = self.facts.not_serving().map(|machine| machine.name.clone());
                step.bearers.is_empty().then(|| ClosedGate::ControlPlaneDown(down.collect()))
            }
            Reason::OtherDomainDown => {
                let mut out = self.planned.pools_of(self.cluster).flat_map(|pool| self.planned.domains_out(pool));
                out.next().map(|(pool, out, machine)| domain::closed(pool, out, machine, None))
            }
            Reason::Soaking => match settings.soak? {
                soak if rebuilds() > 0 => Some(ClosedGate::Soaking { soak, until: None }),
                soak => soak::rest(cluster, None, soak, clock),
            },
            Reason::GateClosed => {
                let follows_removal = step.removes && self.pools().any(|pool| pool.going() > 0);
                wait_for::closed(settings.wait_for.as_ref()?, plane.answer.as_ref(), follows_removal, cluster, clock)
            }
            // A Machine of its own that is down is the one that goes, and does not spend the budget twice.
            Reason::BudgetSpent if step.removes && count(plane.live()) <= plane.replicas? => {
                let workers = self.pools().map(Intent::workers).fold(0, u32::saturating_add);
                let (budget, short) =
                    (settings.max_unavailable?.of(workers), self.pools().filter(|pool| missing(pool) > 0));
                let pools: Vec<_> =
                    short.map(|pool| format!("{} in {}", missing(pool), pool.facts.pool.name)).collect();
                let missing = self.pools().map(missing).fold(0, u32::saturating_add);
                (missing >= budget).then_some(ClosedGate::BudgetSpent { missing, workers, budget, pools })
            }
            Reason::SiteBusy => {
                let limit = self.planned.site.max_rebuilds?;
                let elsewhere = usage.rebuilds.saturating_sub(used.rebuilds + used.control_plane_rebuilds);
                (elsewhere + rebuilds() >= limit).then_some(ClosedGate::SiteBusy { limit })
            }
            Reason::NoSpareHost if step.removes && !settings.skip.hosts && count(plane.live()) <= plane.replicas? => {
                self.loses_host(step)
            }
            _ => None,
        }
    }

    /// Its controller picks the Machine, so one `keep` holds them all.
    fn kept(&self) -> Option<ClosedGate> {
        let ControlPlaneFacts { cluster, plane, clock, .. } = self.facts;
        let kept = |machine: &Machine| {
            let end = Settings::of_server(machine, machine.host(&self.planned.site.hosts)).keep?;
            clock.is_before(end).then(|| (machine.name.clone(), end))
        };
        let mut machines: Vec<_> = plane.live().filter_map(kept).collect();
        machines.sort_by_key(|(_, end)| *end);
        (!machines.is_empty()).then(|| {
            ClosedGate::Kept(Kept {
                machines,
                is_marked: false,
                is_all_that_is_left: false,
                surplus: 0,
                from_topology: false,
                namespace: cluster.namespace.clone(),
            })
        })
    }

    /// A removal that gives no usable host back, with no spare, would leave it below its size for good.
    fn loses_host(&self, step: &ControlPlaneStep) -> Option<ClosedGate> {
        let (claims, claim) = (self.planned.claims, self.facts.plane.claim.as_ref()?);
        let (id, hosts) = (claims.id(claim), &self.planned.site.hosts);
        let is_lost = |m: &&&Machine| claims.freed_by(m, Some(claim)).is_some_and(|host| !host.contains(id));
        let machine = step.bearers.iter().find(is_lost).filter(|_| self.planned.usage.spares.count(id) == 0)?;
        let faulty = machine.host(hosts).filter(|host| host.fault.is_some());
        let faulty = faulty.map(|host| (machine.name.clone(), host.name.clone()));
        Some(ClosedGate::NoSpareHost { hosts: claims.ruled_out(id), for_surge: false, faulty })
    }

    fn pools(&self) -> impl Iterator<Item = &Intent<'_>> {
        self.planned.siblings(PoolIndex { cluster: self.cluster, pool: 0 }).iter()
    }

    /// Those that end by themselves. One that has no host to find may wait for a removal that waits for us.
    fn rebuilds(&self, pool: &Intent) -> u32 {
        if pool.facts.awaits_control_plane {
            let is_building = |m: &&MachineFacts| m.state.is_in_flight() && m.state != State::WaitingForHost;
            count(pool.facts.live().filter(|machine| !machine.is_remediable()).filter(is_building))
        } else {
            pool.rebuilds().saturating_sub(self.planned.usage.starved(pool))
        }
    }
}

/// The pool's missing workers, but for the stranded.
fn missing(pool: &Intent) -> u32 {
    let may_return = || count(pool.facts.live().filter(|machine| !machine.is_serving() && !machine.is_remediable()));
    if pool.facts.awaits_control_plane { pool.missing().min(may_return()) } else { pool.missing() }
}
