//! What a forecast says of known sites.

use jiff::SignedDuration;
use pacer_core::forecast::{Edit, Forecast, Group, Lane, Obstacle, Pacing, forecast};
use pacer_core::model::{HostFault, Site, State, Topology};
use pacer_core::plan::Reason;

use crate::sites::{Builder, NEW, OLD, RACK, START, TIMES, control_plane_roll, images, set};

fn paced(site: &Site, edits: &[Edit]) -> Forecast {
    forecast(site, edits, TIMES, Pacing::Paced, START)
}

fn alone(site: &Site, edits: &[Edit]) -> Forecast {
    forecast(site, edits, TIMES, Pacing::ClusterApiAlone, START)
}

fn pool(forecast: &Forecast, pool: usize) -> &Lane {
    forecast.lane(Group::Pool((0, pool))).unwrap()
}

#[track_caller]
fn minutes(forecast: &Forecast) -> i64 {
    forecast.finish().unwrap_or_else(|| panic!("no finish: {forecast:#?}")).duration_since(START).as_mins()
}

fn held_for(lane: &Lane) -> Option<Reason> {
    if let Some(Obstacle::Held(hold)) = &lane.obstacle { Some(hold.reason()) } else { None }
}

#[test]
fn a_site_at_rest_stays_at_rest() {
    let forecast = paced(&Builder::new().control_plane(3).pool(3, 1, 0).site, &[]);
    assert_eq!(forecast.finish(), Some(START));
    assert!(forecast.lanes.iter().all(|lane| lane.active.is_none()));
}

#[test]
fn a_pool_with_a_spare_surges_and_loses_no_node() {
    let site = Builder::new().pool(2, 1, 0).spares(1).site;
    let forecast = paced(&site, &images(&site, OLD));
    let lane = pool(&forecast, 0);
    let counts: Vec<_> = lane.scalings.iter().map(|scaling| (scaling.old, scaling.new)).collect();
    assert_eq!(counts, [(2, 1), (1, 1), (1, 2), (0, 2)]);
    assert_eq!((minutes(&forecast), forecast.most_down, lane.created, lane.deleted), (40, 0, 2, 2));
    assert_eq!(lane.holds[0].what, Reason::Settling);
}

#[test]
fn one_apply_loses_no_worker_while_the_control_plane_rolls() {
    let site = Builder::new().control_plane(3).pool(3, 0, 1).pool(3, 0, 1).site;
    let edits = [images(&site, NEW), vec![control_plane_roll(0, NEW, false)]].concat();
    let (paced, alone) = (paced(&site, &edits), alone(&site, &edits));
    assert!(pool(&paced, 0).active.as_ref().unwrap().from >= paced.lanes[0].active.as_ref().unwrap().to);
    assert_eq!((minutes(&paced), paced.node_time_lost.as_mins()), (120, 120));
    assert!(alone.node_time_lost.as_mins() > 190);
}

#[test]
fn with_no_spare_the_obstacle_is_named() {
    let builder = Builder::new().pool(3, 1, 0);
    let edits = images(&builder.site, OLD);
    assert_eq!(held_for(pool(&paced(&builder.site, &edits), 0)), Some(Reason::NoSpareHost));
    let alone = alone(&builder.site, &edits);
    assert!(matches!(&pool(&alone, 0).obstacle, Some(Obstacle::Stuck(stuck)) if stuck.state == State::WaitingForHost));

    let mended = paced(&builder.on_pool("replace", "delete-first-if-no-spare").site, &edits);
    assert_eq!((minutes(&mended), mended.most_down), (60, 1));
}

#[test]
fn a_closed_window_does_not_hide_the_real_obstacle() {
    let site = Builder::new().pool(3, 1, 0).on_pool("window", "Sat 01:00-02:00 UTC").site;
    assert_eq!(held_for(pool(&paced(&site, &images(&site, OLD)), 0)), Some(Reason::NoSpareHost));
}

#[test]
fn windows_and_soaks_take_their_time() {
    let nightly = Builder::new().pool(3, 0, 1).on_pool("window", "22:00-22:30 UTC").site;
    assert_eq!(minutes(&paced(&nightly, &images(&nightly, OLD))), 34 * 60 + 20);
    let soaking = Builder::new().pool(2, 0, 1).on_pool("soak", "30d").site;
    assert_eq!(minutes(&paced(&soaking, &images(&soaking, OLD))), 30 * 24 * 60 + 40);
}

#[test]
fn approvals_and_queries_are_assumed_and_the_stop_is_recorded() {
    let site = Builder::new().pool(3, 0, 2).on_pool("canary", 1).on_pool("wait-for", "up").site;
    let forecast = paced(&site, &images(&site, OLD));
    let stops: Vec<_> = forecast.approvals.iter().map(|stop| stop.at.duration_since(START).as_mins()).collect();
    assert_eq!(stops, [20]);
    assert!(forecast.finish().is_some());
}

#[test]
fn a_cluster_class_hands_out_its_version_in_order() {
    let mut site = Builder::new().control_plane(1).pool(1, 1, 0).pool(1, 1, 0).spares(2).site;
    site.clusters[0].topology = Some(Topology { version: OLD.into(), step: None });
    site.clusters[0].pools.iter_mut().for_each(|pool| pool.from_topology = true);
    let edit = Edit::Topology { cluster: 0, version: NEW.into(), concurrency: 1, order: vec!["c0-p1".into()] };
    let forecast = paced(&site, &[edit]);
    let starts = forecast.lanes.iter().map(|lane| lane.active.as_ref().unwrap().from.duration_since(START).as_mins());
    assert_eq!(starts.collect::<Vec<_>>(), [0, 41, 20]);
}

#[test]
fn a_machine_in_flight_keeps_the_time_that_it_has_spent() {
    let mut site = Builder::new().pool(1, 0, 1).site;
    let machine = &mut site.clusters[0].pools[0].sets[0].machines[0];
    (machine.available_since, machine.drained) = (None, true);
    machine.deleting_since = Some(START - SignedDuration::from_mins(4));
    assert_eq!(minutes(&paced(&site, &[])), 16);

    site.hosts[0].fault = Some(HostFault::InError);
    let forecast = paced(&site, &[]);
    assert!(matches!(&pool(&forecast, 0).obstacle, Some(Obstacle::Stuck(stuck)) if stuck.state == State::Cleaning));
}

#[test]
fn pools_that_cluster_api_does_not_roll_say_so() {
    let mut site = Builder::new().pool(2, 0, 1).pool(2, 0, 0).site;
    (site.clusters[0].pools[0].paused, site.clusters[0].pools[1].on_delete) = (true, true);
    let obstacles: Vec<_> = paced(&site, &images(&site, OLD)).lanes.into_iter().map(|lane| lane.obstacle).collect();
    assert_eq!(obstacles, [Some(Obstacle::Paused), Some(Obstacle::OnDelete)]);
}

#[test]
fn a_budget_is_reached_and_kept_across_roles() {
    let builder = Builder::new().on_cluster("max-unavailable", "25%").pool(2, 0, 1).pool(2, 0, 1);
    let site = builder.role(Some("db")).pool(2, 0, 1).pool(2, 0, 1).site;
    let edits = images(&site, OLD);
    assert_eq!((paced(&site, &edits).most_down, alone(&site, &edits).most_down), (2, 4));
}

/// A `keep` that has ended changes no decision, but keeps a Machine off the shelf.
fn with_nothing_set_aside(mut site: Site) -> Site {
    site.hosts.iter_mut().for_each(|host| set(&mut host.annotations, "keep", "until 2020-01-01 UTC"));
    site
}

#[test]
fn setting_machines_aside_changes_no_forecast() {
    let pools = |builder: Builder| builder.control_plane(3).pool(90, 0, 2).pool(60, 2, 0).pool(40, 1, 1).spares(3);
    let mut ranked = pools(Builder::new()).site;
    set(&mut ranked.hosts[4].annotations, "rank", 1);
    set(&mut ranked.clusters[0].pools[0].sets[0].machines[70].annotations, "keep", "forever");
    let sites = [
        pools(Builder::new().on_cluster("max-unavailable", "1%").on_cluster("canary", 9)).site,
        pools(Builder::new().on_cluster("soak", "10m").on_cluster("window", "20:00-06:00 UTC")).site,
        pools(Builder::new().on_cluster("domain", RACK)).racks(5).site,
        Builder::new().pool(50, 1, 0).site,
        ranked,
    ];
    let summary = |forecast: Forecast| {
        let lanes = forecast.lanes.iter().map(|lane| {
            let gone = lane.machines.iter().filter(|span| span.what.state == State::Draining);
            let order: Vec<_> = gone.map(|span| span.what.name.clone()).collect();
            (lane.scalings.clone(), lane.obstacle.clone(), lane.down.clone(), order)
        });
        (forecast.end, forecast.approvals.clone(), lanes.collect::<Vec<_>>())
    };
    for (number, site) in sites.into_iter().enumerate() {
        let (edits, whole) = (images(&site, OLD), with_nothing_set_aside(site.clone()));
        assert!(summary(paced(&site, &edits)) == summary(paced(&whole, &edits)), "site {number}");
        assert_eq!(alone(&site, &edits).end, alone(&whole, &edits).end, "site {number}");
    }
}

#[test]
fn many_clusters_keep_every_spare_and_slot_busy() {
    let fleet = |surge| (0..30).fold(Builder::default(), |site, _| site.cluster().pool(2, surge, 1 - surge));
    let (sharing, limited) = (fleet(1).spares(3).site, Site { max_rebuilds: Some(3), ..fleet(0).site });
    for (site, most_down) in [(sharing, 0), (limited, 3)] {
        let forecast = paced(&site, &images(&site, OLD));
        assert_eq!((minutes(&forecast) / 20, forecast.most_down), (60 / 3, most_down));
    }
}
