use jiff::SignedDuration;

use super::*;
use crate::marks::Marks;
use crate::model::{Cluster, Host, Machine, MachineSet, Pool};
use crate::names::{APPROVED, APPROVED_BY};

const START: Timestamp = Timestamp::constant(1_772_452_800, 0);

struct Watched {
    pool: Pool,
    record: Record,
    news: Vec<String>,
}

fn at(minutes: i64) -> Timestamp {
    START + SignedDuration::from_mins(minutes)
}

impl Watched {
    /// A pool whose old Machines have just become old.
    fn of(replicas: usize) -> Self {
        let old = |number| Machine { host: Some(0), ..Machine::serving(format!("old-{number}"), at(-99)) };
        let marks = Marks { rollout: Some(START), ..Marks::default() };
        let sets = vec![
            MachineSet { revision: 1, machines: (0..replicas).map(old).collect(), ..MachineSet::default() },
            MachineSet { revision: 2, marks, ..MachineSet::default() },
        ];
        let pool = Pool { name: "a".into(), replicas: 1, sets, ..Pool::default() };
        let mut watched = Self { record: Record::open(&Cluster::default(), &pool).unwrap(), pool, news: Vec::new() };
        watched.see(0, false, |_| {});
        watched
    }

    fn see(&mut self, minute: i64, follows_on: bool, change: impl FnOnce(&mut Pool)) -> &mut Self {
        change(&mut self.pool);
        if !follows_on {
            self.record = serde_json::from_str(&serde_json::to_string(&self.record).unwrap()).unwrap();
        }
        let (cluster, hosts) = (Cluster::default(), [Host { name: "h".into(), ..Host::default() }]);
        let seen =
            Sighting { cluster: &cluster, pool: &self.pool, hosts: &hosts, held: None, now: at(minute), follows_on };
        self.news.extend(self.record.observe(&seen).into_iter().map(|news| news.message));
        self
    }
}

fn new_machine(minute: i64) -> Machine {
    Machine { name: "new".into(), created: at(minute), host: Some(0), ..Machine::default() }
}

#[test]
fn a_watched_rebuild_has_the_time_of_each_stage() {
    let mut watched = Watched::of(1);
    watched.see(1, true, |pool| pool.sets[0].machines[0].deleting_since = Some(at(1)));
    watched.see(3, true, |pool| pool.sets[0].machines[0].drained = true).see(4, true, |_| {});
    watched.see(8, true, |pool| pool.sets[0].machines.clear());
    watched.see(9, true, |pool| pool.sets[1].machines.push(new_machine(9)));
    watched.see(19, true, |pool| pool.sets[1].machines[0].provisioned = true);
    watched.see(22, true, |pool| pool.sets[1].machines[0].become_available(at(22)));

    let (record, rebuilds) = (&watched.record, watched.record.rebuilds());
    assert_eq!((record.outcome, record.ended, rebuilds.len()), (Outcome::Finished, Some(at(22)), 1));
    assert_eq!(
        (rebuilds[0].started(), rebuilds[0].ended(), rebuilds[0].outcome()),
        (Some(at(1)), Some(at(22)), Fate::Serving)
    );
    let times = own_times([record].into_iter()).0;
    assert_eq!(
        [times.drain, times.clean, times.provision, times.join].map(|time| time.unwrap().as_mins()),
        [2, 5, 10, 3]
    );
    assert_eq!(watched.news, ["Machine old-0 on host h is being removed.", "Machine new on host h serves."]);
}

#[test]
fn a_new_machine_that_a_lagging_cache_leaves_out_is_not_gone() {
    let mut watched = Watched::of(2);
    watched.see(9, true, |pool| pool.sets[1].machines.push(new_machine(9)));
    watched.see(10, true, |pool| pool.sets[1].machines.clear());
    watched.see(22, true, |pool| {
        pool.sets[1].machines.push(new_machine(9));
        pool.sets[1].machines[0].become_available(at(22));
    });

    let new = watched.record.machines.iter().find(|machine| machine.name == "new").unwrap();
    assert_eq!((new.is_gone, new.stages.get(&Stage::Gone)), (false, None));
    assert_eq!(watched.news, ["Machine new on host h serves."]);
}

#[test]
fn what_happens_while_no_manager_runs_is_recorded_and_given_no_time() {
    let mut watched = Watched::of(1);
    watched.see(12, false, |pool| (pool.sets[0].machines, pool.sets[1].machines) = (Vec::new(), vec![new_machine(9)]));
    watched.see(13, true, |_| {});
    let [old, new] = &watched.record.machines[..] else { panic!("{:?}", watched.record) };
    assert_eq!((old.outcome, old.stages.len(), old.host.as_deref()), (Fate::NotSeen, 0, Some("h")));
    assert_eq!(new.stages, [(Stage::Created, at(9))].into());
    assert_eq!(watched.news, [""; 0]);
}

#[test]
fn an_approval_is_signed_only_by_a_signature_for_its_revision() {
    for (signed, by) in [(signature("2", "ops", "a: b\n"), "ops"), (signature("1", "ops", ""), "")] {
        let mut watched = Watched::of(1);
        let annotations = [(APPROVED.to_owned(), "2".to_owned()), (APPROVED_BY.to_owned(), signed)];
        watched.see(1, true, |pool| pool.annotations.extend(annotations)).see(2, false, |_| {});
        let acts: Vec<_> = watched.record.acts.iter().map(|act| (act.at, act.what, &*act.by)).collect();
        assert_eq!(acts, [(at(1), ActKind::Approval, by)]);
    }
}

#[test]
fn a_record_is_bounded_and_says_when_it_is_full() {
    let mut watched = Watched::of(MOST_MACHINES + 1);
    for minute in 0..200 {
        watched.see(minute, true, |pool| {
            pool.annotations = [(format!("hold.capi-pacer.io/{minute}"), "x".repeat(9999))].into();
        });
    }
    let record = &watched.record;
    assert_eq!((record.is_full, record.machines.len(), record.acts.len()), (true, MOST_MACHINES, MOST_ACTS));
    assert!(serde_json::to_string(record).unwrap().len() < 500_000);
}

#[test]
fn a_rollback_ends_the_record() {
    let mut watched = Watched::of(1);
    watched.see(5, true, |pool| {
        (pool.sets[0].revision, pool.sets[0].marks.rollout) = (3, Some(at(4)));
        pool.sets.swap(0, 1);
    });
    assert_eq!(
        (watched.record.outcome, watched.record.ended, watched.record.machines.len()),
        (Outcome::Superseded, Some(at(4)), 0)
    );
}
