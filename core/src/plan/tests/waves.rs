//! Production, in wave 2, beside a staging Cluster in wave 1.

use super::build::*;
use crate::lineage::Lineage;

fn reason(staging: Pool, edit: impl FnOnce(Site) -> Site) -> Option<Reason> {
    let mut fleet = site([pool("a", 2, (0, 1), "SS", "").asks(1, 0)]).with("wave", "2");
    let staging = site([staging]).with("wave", "1").cluster(|cluster| cluster.name = "staging".into());
    fleet.clusters.extend(edit(staging).clusters);
    fleet.planned().clusters[0].pools[0].held().map(crate::plan::Held::reason)
}

fn ended(minutes_ago: i64, is_rollback: bool) -> Pool {
    let mut pool = pool("b", 1, (0, 1), "", "S").at_rest();
    pool.sets[0].lineage =
        Some(Lineage { revision: 2, is_rollback, ended: Some(ago(minutes_ago)), ..Lineage::default() });
    pool
}

const WAITS: Option<Reason> = Some(Reason::WaitingForWave);

#[test]
fn it_waits_for_a_rollout_and_for_its_bake() {
    assert_eq!(reason(pool("b", 1, (0, 1), "S", ""), |site| site), WAITS);
    assert_eq!([59, 61].map(|age| reason(ended(age, false), |site| site.with("bake", "1h"))), [WAITS, None]);
}

#[test]
fn a_rollback_releases_nothing_until_it_is_resumed() {
    assert_eq!(reason(ended(600, true), |site| site), WAITS);
    assert_eq!(reason(ended(600, true).with("resumed", "1.0"), |site| site), WAITS);
    assert_eq!(reason(ended(600, true).with("resumed", "2.0"), |site| site), None);
}

#[test]
fn only_its_own_fleet_counts_and_a_wave_that_cannot_be_read_may_be_the_first() {
    let rolling = || pool("b", 1, (0, 1), "S", "");
    assert_eq!(reason(rolling(), |site| site.cluster(|cluster| cluster.namespace = "lab".into())), None);
    assert_eq!(reason(rolling(), |site| site.with("fleet", "prod")), None);
    assert_eq!(reason(ended(600, false), |site| site.with("wave", "first")), WAITS);
}

#[test]
fn a_machine_that_died_in_the_bake_counts_until_its_replacement_serves() {
    for letter in ['O', 'D', 'B'] {
        let mut staging = ended(62, false);
        staging.sets[0].machines[0] = machine("b-new-0", letter);
        assert_eq!(reason(staging, |site| site.with("bake", "1h")), WAITS, "{letter}");
    }
}

#[test]
fn a_rollback_is_known_though_its_template_comes_back_late() {
    let mut staging = site([pool("b", 1, (0, 1), "S", "")]).with("wave", "1");
    let first = crate::lineage::identity(Some(&"v1.33.0".to_owned()), 7);
    let lineage = Lineage { revision: 1, template: "bad".into(), left: vec![first], ..Lineage::default() };
    staging.clusters[0].pools[0].sets[0].lineage = Some(lineage);
    staging.clusters[0].pools[0].sets[1].template.missing = vec!["Metal3MachineTemplate a".into()];
    for write in staging.planned().clusters.remove(0).pools.remove(0).writes {
        let Write::Set(write) = write else { continue };
        staging.clusters[0].pools[0].sets.iter_mut().find(|set| set.name == write.name).unwrap().lineage =
            write.lineage;
    }
    let template = &mut staging.clusters[0].pools[0].sets[1].template;
    (template.missing, template.digest) = (Vec::new(), 7);
    assert_eq!(staging.planned().clusters[0].standing.as_ref().unwrap().phase, Phase::RolledBack);
}
