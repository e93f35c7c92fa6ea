//! Builds sites at rest, and the edits that roll them.

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::{Edit, PoolId, Revision, Times};
use pacer_core::model::{
    Annotations, Claim, Cluster, ControlPlane, Counters, Host, Machine, MachineSet, Pool, Requirement, Selector, Site,
    Template,
};
use pacer_core::names::PREFIX;

/// Monday 2 March 2026, 12:00 UTC.
pub const START: Timestamp = Timestamp::constant(1_772_452_800, 0);
pub const RACK: &str = "rack";
pub const OLD: &str = "v1.33.0";
pub const NEW: &str = "v1.34.0";
/// A rebuild of 20 minutes.
pub const TIMES: Times = Times {
    drain: SignedDuration::from_mins(1),
    clean: SignedDuration::from_mins(5),
    provision: SignedDuration::from_mins(12),
    join: SignedDuration::from_mins(2),
};

/// Each call adds to the Cluster, or changes the pool, that was added last.
#[derive(Clone, Default)]
pub struct Builder {
    pub site: Site,
    /// The label of the hosts that are added from here on, and that new templates select.
    role: Option<String>,
}

impl Builder {
    pub fn new() -> Self {
        Self::default().cluster()
    }

    pub fn cluster(mut self) -> Self {
        let name = format!("c{}", self.site.clusters.len());
        self.site.clusters.push(Cluster { namespace: "metal".into(), name, ..Cluster::default() });
        self
    }

    pub fn role(self, role: Option<&str>) -> Self {
        Self { role: role.map(str::to_owned), ..self }
    }

    pub fn spares(mut self, count: u32) -> Self {
        for _ in 0..count {
            let host = self.host();
            self.site.hosts.push(host);
        }
        self
    }

    pub fn control_plane(mut self, replicas: u32) -> Self {
        let name = format!("{}-cp", self.last_cluster().name);
        let counter = Some(replicas);
        self.last_cluster().control_plane = Some(ControlPlane {
            kind: "KubeadmControlPlane".into(),
            replicas: counter,
            counters: Counters { total: counter, up_to_date: counter, available: counter },
            version: Some(OLD.into()),
            running_versions: vec![OLD.into()],
            claim: Some(self.claim(&name)),
            machines: self.machines(&name, replicas),
            name,
            ..ControlPlane::default()
        });
        self
    }

    /// A paced pool.
    pub fn pool(mut self, replicas: u32, max_surge: u32, max_unavailable: u32) -> Self {
        let cluster = self.last_cluster();
        let name = format!("{}-p{}", cluster.name, cluster.pools.len());
        let version = Some(OLD.to_owned());
        let set = MachineSet {
            name: format!("{name}-r1"),
            revision: 1,
            replicas,
            enabled: true,
            template: Template { version: version.clone(), claim: Some(self.claim(&name)), ..Template::default() },
            machines: self.machines(&format!("{name}-r1"), replicas),
            ..MachineSet::default()
        };
        let pool = Pool { name, replicas, max_surge, max_unavailable, version, sets: vec![set], ..Pool::default() };
        self.last_cluster().pools.push(pool);
        self.on_pool("enabled", "true")
    }

    pub fn on_pool(mut self, setting: &str, value: impl ToString) -> Self {
        set(&mut self.last_pool().annotations, setting, value);
        self
    }

    pub fn on_cluster(mut self, setting: &str, value: impl ToString) -> Self {
        set(&mut self.last_cluster().annotations, setting, value);
        self
    }

    /// Deals all the hosts so far into racks, in turn, so that no order by name follows a rack.
    pub fn racks(mut self, racks: usize) -> Self {
        for (host, rack) in self.site.hosts.iter_mut().zip(('a'..).take(racks).cycle()) {
            host.labels.insert(RACK.into(), rack.into());
        }
        self
    }

    pub fn last_cluster(&mut self) -> &mut Cluster {
        self.site.clusters.last_mut().unwrap()
    }

    pub fn last_pool(&mut self) -> &mut Pool {
        self.last_cluster().pools.last_mut().unwrap()
    }

    fn host(&self) -> Host {
        let labels = self.role.iter().map(|role| ("role".to_owned(), role.clone())).collect();
        Host { namespace: "metal".into(), name: format!("h{}", self.site.hosts.len()), labels, ..Host::default() }
    }

    fn claim(&self, owner: &str) -> Claim {
        let terms = self.role.iter().map(|role| vec![Requirement::equals("role", role)]).collect();
        Claim { namespace: Some("metal".into()), selector: Selector { terms }, owner: owner.into(), ..Claim::default() }
    }

    fn machines(&mut self, owner: &str, count: u32) -> Vec<Machine> {
        let created = START - SignedDuration::from_hours(1000);
        let machine = |index| {
            self.site.hosts.push(Host { in_use: true, busy: true, ..self.host() });
            Machine { host: Some(self.site.hosts.len() - 1), ..Machine::serving(format!("{owner}-m{index}"), created) }
        };
        (0..count).map(machine).collect()
    }
}

#[expect(clippy::needless_pass_by_value, reason = "takes numbers and text alike")]
pub fn set(annotations: &mut Annotations, setting: &str, value: impl ToString) {
    annotations.insert(format!("{PREFIX}{setting}"), value.to_string());
}

pub fn pools(site: &Site) -> Vec<PoolId> {
    let clusters = site.clusters.iter().enumerate();
    clusters.flat_map(|(index, cluster)| (0..cluster.pools.len()).map(move |pool| (index, pool))).collect()
}

/// Another image for one pool, at this version.
pub fn image(site: &Site, pool: PoolId, version: &str) -> Edit {
    let new = site.clusters[pool.0].pools[pool.1].new_set().unwrap();
    let (version, digest) = (Some(version.into()), new.revision);
    let template = Template { version, digest, skipped_checks: Vec::new(), ..new.template.clone() };
    Edit::Pool { pool, to: Revision::New(Box::new(template)) }
}

/// Another image for every pool.
pub fn images(site: &Site, version: &str) -> Vec<Edit> {
    pools(site).into_iter().map(|pool| image(site, pool, version)).collect()
}

pub fn control_plane_roll(cluster: usize, version: &str, surges: bool) -> Edit {
    Edit::ControlPlane { cluster, version: Some(version.into()), surges }
}
