//! A paced control plane of three, whose Machines are all out of date.

use super::build::*;
use crate::admission::control_plane::{Request, admits};
use crate::control_plane_marks::{ControlPlaneMarks, Notes, StepPermit};
use crate::lineage::Lineage;

fn rolling(letters: &str, deletes_first: bool) -> Site {
    let site = site([pool("a", 2, (0, 1), "", "SS").at_rest()]).with("control-plane", "paced");
    site.control_plane(|plane| {
        let member =
            |(n, letter)| Machine { host: None, up_to_date: Some(false), ..machine(&format!("cp-{n}"), letter) };
        (plane.machines, plane.deletes_first) = (letters.chars().enumerate().map(member).collect(), deletes_first);
    })
}

fn held(site: Site) -> Site {
    site.cluster(|cluster| drop(cluster.annotations.insert("hold.capi-pacer.io/ops".into(), String::new())))
}

/// What its controller may do once the plan is written, and its reason.
fn outcome(site: &Site) -> String {
    let (plan, mut cluster) = (site.planned().clusters.remove(0).control_plane.unwrap(), site.clusters[0].clone());
    for write in &plan.writes {
        let Write::ControlPlane(write) = write else { panic!("{write:?}") };
        cluster.machines_mut().find(|machine| machine.name == write.name).unwrap().marks =
            Some(write.marks.clone().into());
    }
    let members =
        cluster.control_plane.iter().flat_map(ControlPlane::live).map(|m| (&*m.name, Request::Delete(&m.name)));
    let requests = [("create", Request::Create)].into_iter().chain(members);
    let admitted =
        requests.filter(|(_, request)| admits(&cluster, *request, Some(NOW))).map(|(name, _)| name.to_owned());
    admitted.chain(plan.held().map(|held| held.reason().to_string())).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_takes_the_step_of_its_own_strategy() {
    assert_eq!(outcome(&rolling("SSS", true)), "create cp-0 cp-1 cp-2");
    assert_eq!(outcome(&rolling("SSS", false)), "create");
}

#[test]
fn it_heals_under_a_hold() {
    assert_eq!(outcome(&held(rolling("SSS", true))), "HeldByOperator");
    assert_eq!(outcome(&held(rolling("SS", true))), "create HeldByOperator");
    assert_eq!(outcome(&held(rolling("SSC", true))), "create cp-2 HeldByOperator");
}

#[test]
fn no_member_goes_beside_one_that_is_down() {
    assert_eq!(outcome(&held(rolling("SSR", true))), "HeldByOperator");
    assert_eq!(outcome(&rolling("SSR", true)), "create cp-2");
    assert_eq!(outcome(&rolling("SOR", true)), "ControlPlaneBusy");
}

#[test]
fn it_shares_the_budget_but_not_with_a_stranded_worker() {
    let short = |letters| {
        let workers = pool("a", 2, (0, 1), "", letters).at_rest().new_set_joins_by_kubeadm();
        rolling("SSS", true).with("max-unavailable", "1").cluster(|cluster| cluster.pools = vec![workers])
    };
    let upgrading = |site: Site| site.control_plane(|plane| plane.version = Some("v1.34.0".into()));
    assert_eq!(outcome(&short("S-")), "BudgetSpent");
    assert_eq!(outcome(&upgrading(short("S-"))), "create cp-0 cp-1 cp-2");
    assert_eq!(outcome(&upgrading(short("SR"))), "BudgetSpent", "it may be back in a minute");
}

#[test]
fn expiring_certificates_pass_a_freeze_but_no_hold() {
    let frozen = |days: i64| {
        let site = rolling("SSS", false).with("freeze", "2020-01-01..2030-01-01 UTC");
        site.control_plane(|plane| plane.machines[0].certificates_expire = Some(ago(-days * 24 * 60)))
    };
    assert_eq!(
        [outcome(&frozen(8)), outcome(&frozen(6)), outcome(&held(frozen(6)))],
        ["Frozen", "create", "HeldByOperator"]
    );
}

#[test]
fn workers_wait_for_a_dead_member_that_the_counters_do_not_show_yet() {
    let site = site([pool("a", 2, (0, 1), "SS", "").asks(1, 0)]);
    let site = site.control_plane(|plane| plane.machines[0] = Machine { host: None, ..machine("cp-0", 'R') });
    assert_eq!(site.outcome(), "a ControlPlaneBusy");
}

#[test]
fn a_surge_that_came_long_after_its_permit_waits_for_every_gate() {
    let surged = |expired| {
        let site = rolling("SSSS", false).with("freeze", "2020-01-01..2030-01-01 UTC");
        site.control_plane(|plane| {
            let among = plane.machines[..3].iter().map(|machine| machine.name.clone()).collect();
            let permit = Some(StepPermit { removes: false, among, expires: ago(expired) });
            plane.machines[0].marks = Some(ControlPlaneMarks { guarded: true, permit, notes: None }.into());
            (plane.machines[3].created, plane.machines[3].up_to_date) = (ago(30), Some(true));
        })
    };
    assert!(outcome(&surged(30)).contains("cp-0"));
    assert!(!outcome(&surged(60)).contains("cp-0"));
}

#[test]
fn an_edit_that_rolls_nothing_is_what_a_rollback_returns_to() {
    let site = rolling("SSS", true).control_plane(|plane| {
        let lineage = Lineage { revision: 1, template: "before".into(), ended: Some(ago(99)), ..Lineage::default() };
        let notes = Some(Notes { lineage, ..Notes::default() });
        plane.machines[0].marks = Some(ControlPlaneMarks { notes, ..ControlPlaneMarks::default() }.into());
        plane.machines.iter_mut().for_each(|machine| machine.up_to_date = Some(true));
    });
    let Write::ControlPlane(write) = site.planned().clusters.remove(0).control_plane.unwrap().writes.remove(0) else {
        panic!()
    };
    assert_eq!(write.marks.notes.unwrap().lineage.template, "v1.33.0 0");
}

#[test]
fn a_stranded_worker_takes_no_slot_from_another_cluster() {
    let mut workers = pool("a", 2, (0, 1), "", "SB").at_rest().new_set_joins_by_kubeadm();
    workers.sets[0].machines[1] = Machine { host: None, check: Check::Condemned, ..machine("a-new-1", 'B') };
    workers.sets[0].machines[0].host = None;
    let site = held(rolling("SSS", true)).cluster(|cluster| cluster.pools = vec![workers]);
    assert_eq!(site.control_plane(|plane| plane.version = Some("v1.34.0".into())).planned().clusters[0].rebuilds, 0);
}

impl Pool {
    fn new_set_joins_by_kubeadm(mut self) -> Self {
        self.sets[0].template.kubeadm = true;
        self
    }
}
