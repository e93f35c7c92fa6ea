//! Builders that keep a case to a few lines.
//!
//! A set is written as one letter for each Machine: `S` serving, `D` deleting, `B` being built,
//! `W` waiting for a host, `O` powered off, `C` condemned, `M` marked for deletion, and `-` for a
//! replica with no Machine. Machines are named after their set and position, such as `a-old-2`.

use jiff::{SignedDuration, Timestamp};

use crate::marks::{Ask, Marks, Permit};
pub use crate::model::*;
pub use crate::plan::{Hold, Plan, PoolPlan, Reason, Report, Write, plan};

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn ago(minutes: i64) -> Timestamp {
    NOW - SignedDuration::from_mins(minutes)
}

/// A paced pool whose rollout began an hour ago, with its maxSurge and maxUnavailable.
pub fn pool(name: &str, replicas: u32, (max_surge, max_unavailable): (u32, u32), old: &str, new: &str) -> Pool {
    let sets = vec![set(&format!("{name}-old"), 1, old), set(&format!("{name}-new"), 2, new)];
    Pool { name: name.into(), replicas, max_surge, max_unavailable, sets, ..Pool::default() }.with("enabled", "true")
}

fn set(name: &str, revision: u64, letters: &str) -> MachineSet {
    let machines = letters.chars().enumerate().filter(|(_, letter)| *letter != '-');
    MachineSet {
        name: name.into(),
        revision,
        replicas: count(letters.chars().filter(|letter| *letter != 'D')),
        marks: Marks { rollout: Some(ago(60)), ..Marks::default() },
        enabled: true,
        template: Template { version: Some("v1.33.0".into()), ..Template::default() },
        machines: machines.map(|(position, letter)| machine(&format!("{name}-{position}"), letter)).collect(),
        ..MachineSet::default()
    }
}

pub fn machine(name: &str, letter: char) -> Machine {
    let is_up = !"BW".contains(letter);
    Machine {
        name: name.into(),
        created: if is_up { ago(1000) } else { ago(5) },
        deleting_since: (letter == 'D').then(|| ago(5)),
        available_since: "SM".contains(letter).then(|| ago(990)),
        provisioned: is_up,
        joined: is_up,
        unhealthy_since: "OC".contains(letter).then(|| ago(10)),
        ranks_unhealthy: letter == 'C',
        condemned: letter == 'C',
        delete_mark: (letter == 'M').then_some(SetBy::Another),
        host: (letter != 'W').then_some(usize::MAX),
        ..Machine::default()
    }
}

impl Pool {
    /// Cluster API asks for these replicas of the old set and the new.
    pub fn asks(mut self, old: u32, new: u32) -> Self {
        for (set, replicas) in self.sets.iter_mut().zip([old, new]) {
            set.marks.wanted = (replicas != set.replicas).then_some(Ask { replicas, by_patch: self.paused });
        }
        self
    }

    /// What it asks for has been permitted, and the permits are still unused.
    pub fn permitted(mut self) -> Self {
        for set in &mut self.sets {
            set.marks.permit = set.marks.wanted.map(|ask| Permit { replicas: ask.replicas, expires: ago(-1) });
        }
        self
    }

    pub fn with(mut self, setting: &str, value: &str) -> Self {
        self.annotations.insert(format!("capi-pacer.io/{setting}"), value.into());
        self
    }

    pub fn on_hold(mut self) -> Self {
        self.annotations.insert("hold.capi-pacer.io/storage".into(), "disk swap".into());
        self
    }

    pub fn paused(self) -> Self {
        Self { paused: true, ..self }
    }

    pub fn new_template(mut self, edit: impl FnOnce(&mut Template)) -> Self {
        edit(&mut self.sets[1].template);
        self
    }

    /// Its Machines claim the hosts with this role, or any host for "".
    pub fn on_role(mut self, role: &str) -> Self {
        for set in &mut self.sets {
            set.template.claim = Some(claim(role, &format!("md-{}", self.name)));
        }
        self
    }
}

pub fn claim(role: &str, owner: &str) -> Claim {
    let terms = vec![(!role.is_empty()).then(|| Requirement::equals("role", role)).into_iter().collect()];
    Claim { selector: Selector { terms }, owner: owner.into(), ..Claim::default() }
}

pub fn host(role: &str) -> Host {
    Host { name: format!("{role}-host"), labels: [("role".into(), role.into())].into(), ..Host::default() }
}

/// One Cluster with an idle control plane. A Machine with a claim holds a host of its role.
pub fn site(pools: impl IntoIterator<Item = Pool>) -> Site {
    let mut pools: Vec<_> = pools.into_iter().collect();
    let mut hosts = Vec::new();
    for set in pools.iter_mut().flat_map(|pool| &mut pool.sets) {
        let role = set.template.claim.as_ref().map(|claim| claim.selector.to_string().replace("role=", ""));
        for machine in &mut set.machines {
            machine.host = machine.host.and(role.as_deref()).map(|role| {
                hosts.push(Host { in_use: true, ..host(role) });
                hosts.len() - 1
            });
        }
    }
    let control_plane = Some(ControlPlane {
        kind: "KubeadmControlPlane".into(),
        name: "cp".into(),
        replicas: Some(3),
        counters: Counters { total: Some(3), up_to_date: Some(3), available: Some(3) },
        version: Some("v1.33.0".into()),
        running_versions: vec!["v1.33.0".into()],
        machines: (0..3).map(|n| Machine { host: None, ..machine(&format!("cp-{n}"), 'S') }).collect(),
        ..ControlPlane::default()
    });
    let cluster = Cluster { namespace: "prod".into(), name: "one".into(), control_plane, pools, ..Cluster::default() };
    Site { clusters: vec![cluster], hosts, max_rebuilds: None }
}

impl Site {
    pub fn cluster(mut self, edit: impl FnOnce(&mut Cluster)) -> Self {
        edit(&mut self.clusters[0]);
        self
    }

    pub fn with(self, setting: &str, value: &str) -> Self {
        self.cluster(|cluster| drop(cluster.annotations.insert(format!("capi-pacer.io/{setting}"), value.into())))
    }

    pub fn control_plane(self, edit: impl FnOnce(&mut ControlPlane)) -> Self {
        self.cluster(|cluster| edit(cluster.control_plane.as_mut().unwrap()))
    }

    /// The control plane rolls at the same version, which preflight lets pass.
    pub fn control_plane_rolling(self) -> Self {
        self.control_plane(|plane| plane.counters.up_to_date = Some(1))
    }

    pub fn spares(mut self, hosts: impl IntoIterator<Item = Host>) -> Self {
        self.hosts.extend(hosts);
        self
    }

    pub fn planned(&self) -> Plan {
        plan(self, NOW)
    }

    /// Each pool's writes and reason, such as `a-old permit 2, a SurgeFull`.
    pub fn outcome(&self) -> String {
        let plan = self.planned();
        let pools = self.clusters.iter().flat_map(|cluster| &cluster.pools);
        let lines = pools.zip(plan.clusters.iter().flat_map(|cluster| &cluster.pools)).flat_map(|(pool, plan)| {
            let reason = plan.hold().map(|hold| format!("{} {}", pool.name, hold.reason()));
            plan.writes.iter().map(describe).chain(reason)
        });
        lines.collect::<Vec<_>>().join(", ")
    }

    /// The message of the first pool that is held.
    pub fn message(&self) -> String {
        self.planned().clusters[0].pools.iter().find_map(PoolPlan::hold).unwrap().to_string()
    }
}

impl PoolPlan {
    fn hold(&self) -> Option<&Hold> {
        if let Report::Paced { held, .. } = &self.report { held.as_ref() } else { None }
    }
}

fn describe(write: &Write) -> String {
    match write {
        Write::Machine(write) => format!("{} {}", write.name, if write.present { "marked" } else { "unmarked" }),
        Write::Set(write) => {
            let change = match (write.replicas, write.marks) {
                _ if write.disable => "disabled".into(),
                (Some(replicas), _) => format!("lowered to {replicas}"),
                (_, Marks { permit: Some(permit), .. }) => format!("permit {}", permit.replicas),
                (_, Marks { wanted: Some(_), .. }) => "ask kept".into(),
                (_, Marks { rollout: Some(_), .. }) => "stamp only".into(),
                _ => "cleared".into(),
            };
            format!("{} {change}", write.name)
        }
    }
}
