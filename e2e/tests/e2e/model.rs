//! The forecast's model of Cluster API against the real controllers: both go through the same replica counts.

#[expect(dead_code, clippy::unwrap_used, reason = "the simulator's own builder")]
#[path = "../../../core/tests/simulation/sites.rs"]
mod sites;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::{ClusterSpec, PoolSpec, Scenario, Site, scenario};
use jiff::SignedDuration;
use pacer_core::forecast::{Group, Pacing, Times, forecast};

use self::sites::{Builder, OLD, START, images};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(a_pool_that_surges),
        scenario!(a_pool_that_deletes_first),
        scenario!(a_pool_that_we_lower_for_want_of_a_spare),
        scenario!(a_pool_that_may_do_both_and_has_no_spare),
        scenario!(a_pool_that_the_budget_slows),
        scenario!(a_pool_that_is_not_paced),
    ]
}

/// Every case rebuilds one Machine at a time. Where two are rebuilt at once, a race orders the counts.
#[derive(Default)]
struct Case {
    replicas: u32,
    strategy: (u32, u32),
    spares: u32,
    on_pool: Option<(&'static str, &'static str)>,
    budget: Option<&'static str>,
}

fn a_pool_that_surges(site: &Site) -> Result<()> {
    compare(site, &Case { replicas: 2, strategy: (1, 0), spares: 1, ..Case::default() })
}

fn a_pool_that_deletes_first(site: &Site) -> Result<()> {
    compare(site, &Case { replicas: 3, strategy: (0, 1), ..Case::default() })
}

fn a_pool_that_we_lower_for_want_of_a_spare(site: &Site) -> Result<()> {
    let on_pool = Some(("replace", "delete-first-if-no-spare"));
    compare(site, &Case { replicas: 2, strategy: (1, 0), on_pool, ..Case::default() })
}

fn a_pool_that_may_do_both_and_has_no_spare(site: &Site) -> Result<()> {
    compare(site, &Case { replicas: 2, strategy: (1, 1), ..Case::default() })
}

fn a_pool_that_the_budget_slows(site: &Site) -> Result<()> {
    compare(site, &Case { replicas: 2, strategy: (0, 2), budget: Some("1"), ..Case::default() })
}

fn a_pool_that_is_not_paced(site: &Site) -> Result<()> {
    let on_pool = Some(("enabled", "false"));
    compare(site, &Case { replicas: 2, strategy: (1, 0), spares: 1, on_pool, ..Case::default() })
}

fn compare(site: &Site, case: &Case) -> Result<()> {
    let &Case { replicas, strategy: (surge, unavailable), spares, on_pool, budget } = case;
    let mut model = Builder::new().on_cluster("settle", "1s").pool(replicas, surge, unavailable).spares(spares);
    let mut cluster = ClusterSpec::default().hosts((replicas + spares) as usize);
    let mut pool = PoolSpec::new("workers", replicas as usize, (surge as usize, unavailable as usize));
    if let Some((setting, value)) = on_pool {
        (model, pool) = (model.on_pool(setting, value), pool.with(setting, value));
    }
    if let Some(budget) = budget {
        (model, cluster) = (model.on_cluster("max-unavailable", budget), cluster.with("max-unavailable", budget));
    }

    let (stage, none) = (SignedDuration::from_secs(3), SignedDuration::ZERO);
    let times = Times { drain: none, clean: stage, provision: stage, join: none };
    let forecast = forecast(&model.site, &images(&model.site, OLD), times, Pacing::Paced, START);
    let scalings = &forecast.lane(Group::Pool((0, 0))).context("the pool has no lane")?.scalings;
    let expected: Vec<_> = scalings.iter().map(|scaling| vec![scaling.old as usize, scaling.new as usize]).collect();

    let (_, [pool]) = site.start(cluster, [pool])?;
    site.hardware.set_times(Duration::from_secs(3), Duration::from_secs(3));
    let edit = pool.set_image("b")?;
    let whole = pool.wait_whole()?;

    let mut counts = pool.during(edit..=whole).set_replicas;
    counts.retain(|sets| sets.len() == 2 && *sets != [replicas as usize, 0]);
    let (took, predicted) = (site.history().elapsed(edit..=whole), forecast.end.duration_since(START));
    println!("{counts:?} took {took:.1?}; the forecast was {predicted:#}");
    ensure!(counts == expected, "the controllers went through {counts:?}, and the model through {expected:?}");
    Ok(())
}
