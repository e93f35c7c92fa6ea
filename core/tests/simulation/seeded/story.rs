//! The transcript of a run.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use jiff::Timestamp;
use pacer_core::forecast::PoolId;
use pacer_core::forecast::world::{Change, World};
use pacer_core::model::{Check, Machine};
use pacer_core::names::PREFIX;
use pacer_core::plan::{ClosedGate, Plan, Report};

use crate::sites::{START, pools};

#[derive(Default)]
pub struct Story {
    pub text: String,
    holds: BTreeMap<PoolId, String>,
}

impl Story {
    pub fn line(&mut self, now: Timestamp, line: &str) {
        writeln!(self.text, "{:>10.2}s  {line}", now.duration_since(START).as_secs_f64()).unwrap();
    }

    pub fn describe(&mut self, world: &World) {
        let settings = |annotations: &BTreeMap<String, String>| format!("{annotations:?}").replace(PREFIX, "");
        let host = |host: usize| format!("{}{}", world.site.hosts[host].name, role(world, host));
        let machines = |machines: &[Machine]| {
            let state = |m: &Machine| {
                if m.is_available() {
                    ""
                } else if m.is_live() {
                    " (not Available)"
                } else {
                    " (deleting)"
                }
            };
            let machine = |m: &Machine| format!("{}{}", m.host.map_or("no host".into(), host), state(m));
            machines.iter().map(machine).collect::<Vec<_>>().join(", ")
        };
        let mut lines = Vec::new();
        for cluster in &world.site.clusters {
            let class = if cluster.topology.is_some() { " under ClusterClass" } else { "" };
            let plane = machines(&cluster.control_plane.as_ref().unwrap().machines);
            lines.push(format!(
                "Cluster {}{class} {}, control plane on [{plane}], {:?}",
                cluster.name,
                settings(&cluster.annotations),
                cluster.health_checks
            ));
            for pool in &cluster.pools {
                let strategy = if pool.on_delete {
                    "OnDelete".into()
                } else {
                    format!("{}/{}", pool.max_surge, pool.max_unavailable)
                };
                let paused = if pool.paused { " paused" } else { "" };
                lines.push(format!(
                    "  pool {} of {} ({strategy}){paused} {}",
                    pool.name,
                    pool.replicas,
                    settings(&pool.annotations)
                ));
                for set in &pool.sets {
                    let (claim, version) =
                        (set.template.claim.as_ref().unwrap(), set.template.version.as_ref().unwrap());
                    let reuse = if claim.reuses_hosts { ", reusing hosts," } else { "" };
                    let version = format!("{version}{}", if set.moves_machines { ", in place," } else { "" });
                    lines.push(format!(
                        "    {} of {} at {version}{reuse} on [{}] from hosts with [{}]",
                        set.name,
                        set.replicas,
                        machines(&set.machines),
                        claim.selector
                    ));
                }
            }
        }
        let free = (0..world.site.hosts.len()).filter(|&index| world.site.hosts[index].is_free()).map(host);
        lines.push(format!("free hosts {:?}, --max-rebuilds {:?}", free.collect::<Vec<_>>(), world.site.max_rebuilds));
        for line in lines {
            self.line(world.now, &line);
        }
    }

    pub fn tell(&mut self, world: &World, change: &Change) {
        let line = match change {
            Change::Set { name, from, to, marks, .. } => {
                let count = if from == to { format!("stays at {to}") } else { format!("goes from {from} to {to}") };
                let ask = marks.wanted.map(|ask| format!(", wanted {}", ask.replicas)).unwrap_or_default();
                let permit = marks.permit.map(|permit| format!(", permit {}", permit.replicas)).unwrap_or_default();
                format!("{name} {count}{ask}{permit}")
            }
            Change::Moved(id) => format!("  {}: moved", id.name),
            Change::HealthCheck(cluster) => format!("{:?}", world.site.clusters[*cluster].health_checks),
            Change::Machine(id, state) => {
                let machine = world.machine(id);
                let host = machine.and_then(|m| m.host).map(|host| format!(" on h{host}")).unwrap_or_default();
                let marks = machine
                    .into_iter()
                    .flat_map(|m| [("delete", m.delete_mark), ("skip", m.skip_mark), ("remediate", m.remediate_mark)]);
                let marks: Vec<_> = marks.filter_map(|(mark, by)| Some(format!(", {mark} by {:?}", by?))).collect();
                let check = machine
                    .filter(|m| m.check != Check::Passed)
                    .map(|m| format!(", {:?}", m.check))
                    .unwrap_or_default();
                format!(
                    "  {}: {}{host}{check}{}",
                    id.name,
                    state.map_or("gone".into(), |state| state.to_string()),
                    marks.concat()
                )
            }
            _ => return,
        };
        self.line(world.now, &line);
    }

    pub fn tell_holds(&mut self, world: &World, plan: &Plan) {
        for (cluster, plan) in plan.clusters.iter().enumerate() {
            let Some(plan) = &plan.control_plane else { continue };
            let state = plan.held().map_or("not held".into(), |held| format!("held: {held}"));
            if self.holds.insert((cluster, usize::MAX), state.clone()).as_ref() != Some(&state) {
                self.line(world.now, &format!("the control plane of c{cluster} is {state}"));
            }
        }
        for id in pools(&world.site) {
            let Report::Paced { held, .. } = &plan.clusters[id.0].pools[id.1].report else { continue };
            let state = held.as_ref().map_or("not held".into(), |held| {
                format!("held: {:?}", held.gates().iter().map(ClosedGate::reason).collect::<Vec<_>>())
            });
            if self.holds.insert(id, state.clone()).as_ref() != Some(&state) {
                self.line(world.now, &format!("{} is {state}", world.pool(id).name));
            }
        }
    }
}

fn role(world: &World, host: usize) -> String {
    world.site.hosts[host].labels.get("role").map(|role| format!(":{role}")).unwrap_or_default()
}
