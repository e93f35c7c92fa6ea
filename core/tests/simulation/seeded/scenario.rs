//! What a seed chooses: a site, its settings, and the edit that starts the upgrade.

use fastrand::Rng;
use pacer_core::forecast::Edit;
use pacer_core::model::{DeletionOrder, HealthCheck, Selector, Site, Topology, Trigger};

use crate::sites::{Builder, NEW, OLD, RACK, control_plane_roll, image, pools, set};

/// The one window of all sites, so that a run can end while it is open.
pub const WINDOW: &str = "12:00-12:10 UTC";

pub fn one_in(dice: &mut Rng, odds: u32) -> bool {
    dice.u32(..odds) == 0
}

pub fn pick<T: Copy>(dice: &mut Rng, from: &[T]) -> T {
    from[dice.usize(..from.len())]
}

pub fn site(dice: &mut Rng) -> Site {
    let roles: &[_] = if one_in(dice, 3) { &[None, Some("db"), Some("web")] } else { &[None] };
    let mut builder = Builder::default();
    let clusters = pick(dice, &[1, 1, 2]);
    for _ in 0..clusters {
        builder = cluster(builder.cluster().role(pick(dice, roles)), dice);
        for _ in 0..dice.u32(1..=4 - clusters) {
            builder = pool(builder.role(pick(dice, roles)), dice);
        }
    }
    for _ in 0..pick(dice, &[0, 1, 1, 2, 4]) {
        builder = builder.role(pick(dice, roles)).spares(1);
    }
    builder = builder.racks(dice.usize(2..=3));
    let is_ranked = one_in(dice, 4);
    for host in &mut builder.site.hosts {
        if is_ranked && one_in(dice, 2) {
            set(&mut host.annotations, "rank", pick(dice, &[-1, 1, 1, 2]));
        }
        if one_in(dice, 40) {
            set(&mut host.annotations, "keep", "forever");
        }
    }
    Site { max_rebuilds: one_in(dice, 5).then(|| dice.u32(1..=3)), ..builder.site }
}

fn cluster(mut builder: Builder, dice: &mut Rng) -> Builder {
    builder = builder.control_plane(pick(dice, &[0, 1, 1, 3]));
    builder.last_cluster().topology = one_in(dice, 6).then(|| Topology { version: OLD.into(), step: None });
    if one_in(dice, 3) {
        builder.last_cluster().health_checks.push(HealthCheck {
            name: "workers".into(),
            resource_version: String::new(),
            selector: Selector::default(),
            trigger: pick(dice, &[Trigger::Always, Trigger::AtMost(1), Trigger::AtMost(2), Trigger::AtMostPercent(40)]),
            sees_more: dice.bool(),
            pause_mark: None,
            has_stopped: false,
        });
    }
    let settings: [(u32, &str, &[&str]); 6] = [
        (4, "domain", &[RACK]),
        (2, "max-unavailable", &["1", "1", "2", "25%", "50%"]),
        (3, "settle", &["0s", "5s"]),
        (8, "soak", &["1m", "5m"]),
        (8, "wait-for", &["up"]),
        (16, "window", &[WINDOW]),
    ];
    for (odds, setting, values) in settings {
        if one_in(dice, odds) {
            builder = builder.on_cluster(setting, pick(dice, values));
        }
    }
    builder
}

fn pool(mut builder: Builder, dice: &mut Rng) -> Builder {
    let (surge, unavailable) = pick(dice, &[(0, 1), (0, 1), (1, 0), (1, 0), (1, 1), (0, 2), (2, 0), (2, 1)]);
    builder = builder.pool(pick(dice, &[1, 2, 2, 3, 3, 4]), surge, unavailable);
    let from_topology = builder.last_cluster().topology.is_some();
    let pool = builder.last_pool();
    pool.from_topology = from_topology;
    let is_on_delete = one_in(dice, 20);
    if is_on_delete {
        (pool.on_delete, pool.max_surge, pool.max_unavailable) = (true, 0, 0);
    }
    let set = &mut pool.sets[0];
    set.deletion_order = pick(dice, &[DeletionOrder::ByName, DeletionOrder::Newest, DeletionOrder::Oldest]);
    set.moves_machines = !is_on_delete && one_in(dice, 12);
    set.template.kubeadm = dice.bool();
    set.template.claim.as_mut().unwrap().reuses_hosts = surge == 0 && one_in(dice, 6);
    let settings: [(u32, &str, &[&str]); 8] = [
        (6, "max-failures", &["1", "1", "2"]),
        (12, "domain", &[RACK, "none"]),
        (12, "enabled", &["false"]),
        (4, "order", &["1", "2"]),
        (8, "group", &["other"]),
        (4, "replace", &["delete-first", "delete-first-if-no-spare", "delete-first-if-no-spare"]),
        (6, "canary", &["0", "1", "2"]),
        (6, "forgive", &["20s", "1m", "10m", "forever"]),
    ];
    for (odds, setting, values) in settings {
        if one_in(dice, odds) {
            builder = builder.on_pool(setting, pick(dice, values));
        }
    }
    builder
}

/// In each Cluster, a new Kubernetes version or a new image, in one apply.
pub fn upgrade(site: &Site, dice: &mut Rng) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (index, cluster) in site.clusters.iter().enumerate() {
        let version = pick(dice, &[OLD, OLD, NEW]);
        if version == NEW && cluster.topology.is_some() {
            let concurrency = dice.u32(1..=3);
            edits.push(Edit::Topology { cluster: index, version: NEW.into(), concurrency, order: Vec::new() });
            continue;
        }
        if version == NEW || one_in(dice, 4) {
            edits.push(control_plane_roll(index, version, surges(site, index, dice)));
        }
        let rolling = pools(site).into_iter().filter(|pool| pool.0 == index && !one_in(dice, 8));
        edits.extend(rolling.map(|pool| image(site, pool, version)));
    }
    edits
}

/// A control plane of one Machine has to surge.
pub fn surges(site: &Site, cluster: usize, dice: &mut Rng) -> bool {
    site.clusters[cluster].control_plane.as_ref().unwrap().replicas == Some(1) || dice.bool()
}
