//! Builders that keep a case to a few lines.
//!
//! A set is written as one letter for each Machine: `S` serving, `D` deleting, `B` being built,
//! `W` waiting for a host, `O` powered off, `R` rebooting, `U` unseen, `P` updating in place, `C`
//! condemned, `M` marked for deletion, `H` with a hold of its own, and `-` for a
//! replica with no Machine. Machines are named after their set and position, such as `a-old-2`.

use jiff::{SignedDuration, Timestamp};

use crate::marks::{Ask, Marks, Permit, Size};
pub use crate::model::*;
pub use crate::plan::{Plan, PoolPlan, Reason, Report, Write, plan};

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn ago(minutes: i64) -> Timestamp {
    NOW - SignedDuration::from_mins(minutes)
}

/// A paced pool whose rollout began an hour ago, with its maxSurge and maxUnavailable.
pub fn pool(name: &str, replicas: u32, (max_surge, max_unavailable): (u32, u32), old: &str, new: &str) -> Pool {
    let mut sets = vec![set(&format!("{name}-old"), 1, old), set(&format!("{name}-new"), 2, new)];
    for set in sets.iter_mut().filter(|set| set.replicas > 0) {
        set.marks.size = Some(Size { set: set.replicas, pool: replicas });
    }
    Pool { name: name.into(), replicas, max_surge, max_unavailable, sets, ..Pool::default() }.with("enabled", "true")
}

fn set(name: &str, revision: u64, letters: &str) -> MachineSet {
    let machines = letters.chars().enumerate().filter(|(_, letter)| *letter != '-');
    MachineSet {
        name: name.into(),
        revision,
        replicas: count(letters.chars().filter(|letter| *letter != 'D')),
        marks: Marks { rollout: Some(ago(60)), guarded: letters.contains('H'), ..Marks::default() },
        enabled: true,
        template: Template { version: Some("v1.33.0".into()), ..Template::default() },
        machines: machines.map(|(position, letter)| machine(&format!("{name}-{position}"), letter)).collect(),
        ..MachineSet::default()
    }
}

pub fn machine(name: &str, letter: char) -> Machine {
    let serving = Machine { created: ago(1000), host: Some(usize::MAX), ..Machine::serving(name.into(), ago(990)) };
    let away = |node| Machine { available_since: None, unavailable_since: Some(ago(10)), node, ..serving.clone() };
    let new = Machine { name: name.into(), created: ago(5), ..Machine::default() };
    match letter {
        'S' => serving,
        'M' => Machine { delete_mark: Some(SetBy::Another), ..serving },
        'H' => Machine { annotations: [("hold.capi-pacer.io/dba".into(), "primary".into())].into(), ..serving },
        'D' => Machine { deleting_since: Some(ago(5)), ..away(Node::Ready) },
        'O' => away(Node::NotReady(ago(10))),
        'R' => Machine { unavailable_since: Some(ago(1)), ranks_unhealthy: true, ..away(Node::NotReady(ago(1))) },
        'U' => away(Node::Unknown),
        'P' => Machine { updating_in_place: true, ..away(Node::Ready) },
        'C' => Machine { check: Check::Condemned, ranks_unhealthy: true, ..away(Node::NotReady(ago(10))) },
        'B' => Machine { host: serving.host, ..new },
        'W' => new,
        _ => panic!("{letter}"),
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
            let Some(Ask { replicas, .. }) = set.marks.wanted else { continue };
            set.marks.permit = Some(Permit { replicas, expires: ago(-1) });
            set.marks.size = Some(Size { set: replicas, pool: self.replicas });
            let leaving = set.deletion_order().into_iter().rev().skip(replicas as usize);
            let leaving: Vec<_> = leaving.map(|machine| machine.name.clone()).collect();
            for machine in set.machines.iter_mut().filter(|machine| leaving.contains(&machine.name)) {
                machine.delete_mark.get_or_insert(SetBy::Us);
            }
        }
        self
    }

    /// It had this many replicas until a moment ago.
    pub fn shrunk_from(mut self, replicas: u32) -> Self {
        self.sets.iter_mut().filter_map(|set| set.marks.size.as_mut()).for_each(|size| size.pool = replicas);
        self
    }

    /// One of its old Machines gets a hold.
    pub fn holding(mut self, position: usize, who: &str, why: &str) -> Self {
        self.sets[0].machines[position].annotations.insert(format!("hold.capi-pacer.io/{who}"), why.into());
        self.sets[0].marks.guarded = true;
        self
    }

    /// It has no rollout, and only the Machines of its new set.
    pub fn at_rest(mut self) -> Self {
        self.sets.remove(0);
        self.sets[0].marks = Marks::default();
        self
    }

    pub fn in_place(mut self) -> Self {
        (self.sets[0].moves_machines, self.sets[0].marks.guarded) = (true, true);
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
    Site { clusters: vec![cluster], hosts, ..Site::default() }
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

    /// Each pool's writes to its sets, and its reason, such as `a-old permit 2, a SurgeFull`.
    pub fn outcome(&self) -> String {
        let plan = self.planned();
        let pools = self.clusters.iter().flat_map(|cluster| &cluster.pools);
        let lines = pools.zip(plan.clusters.iter().flat_map(|cluster| &cluster.pools)).flat_map(|(pool, plan)| {
            let reason = plan.held().map(|hold| format!("{} {}", pool.name, hold.reason()));
            plan.writes.iter().filter(|write| matches!(write, Write::Set(_))).map(describe).chain(reason)
        });
        lines.collect::<Vec<_>>().join(", ")
    }

    /// The writes to Machines and health checks, such as `a-old-2 +delete-machine`.
    pub fn marks(&self) -> String {
        let plan = self.planned().clusters.remove(0);
        let writes = plan.writes.iter().chain(plan.pools.iter().flat_map(|pool| &pool.writes));
        writes.filter(|write| !matches!(write, Write::Set(_))).map(describe).collect::<Vec<_>>().join(", ")
    }

    /// The message of the first pool that is held.
    pub fn message(&self) -> String {
        self.planned().clusters[0].pools.iter().find_map(PoolPlan::held).unwrap().to_string()
    }
}

fn describe(write: &Write) -> String {
    match write {
        Write::Machine(write) | Write::HealthCheck(write) => {
            let mark = write.annotation.trim_start_matches("cluster.x-k8s.io/");
            format!("{} {}{mark}", write.name, if write.present { '+' } else { '-' })
        }
        Write::ControlPlane(write) => match &write.marks.permit {
            Some(permit) => format!("{} may {}", write.name, if permit.removes { "go" } else { "surge" }),
            None => format!("{} noted", write.name),
        },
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
