//! Leader election on a Lease. It compares no two clocks: the leader stops `renew_deadline`
//! after it sent its last good renewal, and a rival waits the longer `lease_duration` after it
//! first saw that renewal.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use backon::Retryable;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, ObjectMeta, PostParams};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::capi::call::{BACKOFF, CallError, call};
use crate::webhook::LeaderClock;

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// Whether this replica may write. Ask before each write: the process may have been frozen.
#[derive(Clone, Debug)]
pub struct Leadership(Arc<Mutex<Term>>);

#[derive(Clone, Copy, Debug)]
enum Term {
    Unopposed,
    Until(Instant),
}

impl Leadership {
    /// For a manager that runs without `--leader-elect`.
    pub fn unopposed() -> Self {
        Self(Arc::new(Mutex::new(Term::Unopposed)))
    }

    pub fn holds(&self) -> bool {
        match *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Term::Unopposed => true,
            Term::Until(end) => Instant::now() < end,
        }
    }

    fn last_until(&self, end: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Term::Until(end);
    }
}

/// One replica's side of the election.
pub struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
    timing: Timing,
    leadership: Leadership,
    term_ends: Instant,
    rival: Option<Rival>,
    clock: LeaderClock,
    /// When our last reading of the Lease began.
    last_read: Option<Instant>,
}

/// Another replica's claim, and when by our clock it runs out.
struct Rival {
    record: LeaseSpec,
    expires: Instant,
}

enum Attempt {
    Won,
    HeldFor(Duration),
}

impl Candidate {
    pub fn new(leases: Api<Lease>, name: &str, pod: &str, timing: Timing) -> Self {
        let term_ends = Instant::now();
        Self {
            leases,
            name: name.to_owned(),
            // Two processes under one Pod name must not take each other's claim for their own.
            identity: format!("{pod}_{:016x}", fastrand::u64(..)),
            timing,
            leadership: Leadership(Arc::new(Mutex::new(Term::Until(term_ends)))),
            term_ends,
            rival: None,
            clock: LeaderClock::unknown(),
            last_read: None,
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    pub fn clock(&self) -> LeaderClock {
        self.clock.clone()
    }

    /// Returns once this replica leads.
    pub async fn win(&mut self) {
        let period = self.timing.retry_period;
        loop {
            match self.attempt().await {
                Some(Attempt::Won) => return info!(identity = self.identity, "became the leader"),
                Some(Attempt::HeldFor(rest)) => sleep(rest.min(period)).await,
                None => sleep(period).await,
            }
        }
    }

    /// Renews the Lease, and returns once this replica no longer leads.
    pub async fn keep(&mut self) {
        loop {
            let (term_ends, period) = (self.term_ends, self.timing.retry_period);
            let renewal = async {
                sleep(period).await;
                self.attempt().await
            };
            let outcome = timeout_at(term_ends, renewal).await;
            // A timeout polls its future first, so after a freeze only the clock tells of the gap.
            if matches!(outcome, Err(_) | Ok(Some(Attempt::HeldFor(_)))) || Instant::now() >= term_ends {
                self.lead_until(Instant::now());
                return warn!(identity = self.identity, "no longer the leader");
            }
        }
    }

    /// Frees the Lease if it is ours, so that the next leader need not wait for it to run out.
    pub async fn resign(&mut self) {
        self.lead_until(Instant::now());
        // A renewal that was cut off may still land between the read and the write.
        let release = (|| self.release()).retry(BACKOFF).when(|error| error.code() == Some(409));
        if !matches!(timeout(self.timing.retry_period, release).await, Ok(Ok(()))) {
            warn!("could not free the Lease, so it will run out");
        }
    }

    async fn release(&self) -> Result<(), CallError> {
        let mut lease = call(self.leases.get(&self.name)).await?;
        if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
            call(self.leases.replace(&self.name, &PostParams::default(), &lease)).await?;
        }
        Ok(())
    }

    fn lead_until(&mut self, end: Instant) {
        self.term_ends = end;
        self.leadership.last_until(end);
    }

    async fn attempt(&mut self) -> Option<Attempt> {
        // Half the deadline, so that one lost request does not cost the term.
        match timeout(self.timing.renew_deadline / 2, self.claim()).await {
            Ok(Ok(attempt)) => return Some(attempt),
            Ok(Err(error)) => warn!(%error, "could not claim the Lease"),
            Err(_) => warn!("could not claim the Lease: the API server did not answer"),
        }
        None
    }

    /// Each write is a create, or carries the resourceVersion that was read: of two claims, one fails.
    async fn claim(&mut self) -> Result<Attempt, CallError> {
        let began = Instant::now();
        let stored = call(self.leases.get_opt(&self.name)).await?;
        let record = stored.as_ref().and_then(|lease| lease.spec.as_ref());
        let held = self.held_by_rival(record, Instant::now());
        self.last_read = Some(began);
        if let Some(rest) = held {
            return Ok(Attempt::HeldFor(rest));
        }
        let spec = Some(self.claimed(record));
        let params = PostParams::default();
        if let Some(stored) = stored {
            call(self.leases.replace(&self.name, &params, &Lease { spec, ..stored })).await?;
        } else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            call(self.leases.create(&params, &Lease { metadata, spec })).await?;
        }
        self.clock.follow_own();
        self.lead_until(began + self.timing.renew_deadline);
        Ok(Attempt::Won)
    }

    /// How much longer another replica may be leading. Deleting the Lease does not stop that one.
    fn held_by_rival(&mut self, record: Option<&LeaseSpec>, now: Instant) -> Option<Duration> {
        if let Some(record) = record {
            let holder = record.holder_identity.as_deref().unwrap_or_default();
            if holder.is_empty() || holder == self.identity {
                self.rival = None;
            } else if self.rival.as_ref().is_none_or(|rival| rival.record != *record) {
                let seconds = record.lease_duration_seconds.and_then(|s| u64::try_from(s).ok());
                let duration = seconds.map_or(self.timing.lease_duration, Duration::from_secs);
                self.rival = Some(Rival { record: record.clone(), expires: now + duration });
                if let (Some(MicroTime(renewed)), Some(last_read)) = (&record.renew_time, self.last_read) {
                    self.clock.showed(*renewed, last_read.into_std(), now.into_std());
                }
            }
        }
        self.rival.as_ref().filter(|rival| now < rival.expires).map(|rival| rival.expires - now)
    }

    fn claimed(&self, record: Option<&LeaseSpec>) -> LeaseSpec {
        let mut spec = record.cloned().unwrap_or_default();
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        let seconds = self.timing.lease_duration.as_millis().div_ceil(1000);
        spec.lease_duration_seconds = Some(seconds.try_into().unwrap_or(i32::MAX));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&spec.renew_time);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn candidate(lease_seconds: u32) -> Candidate {
        let nowhere = Api::default_namespaced(kube::Client::new(axum::Router::new(), "default"));
        let timing =
            Timing { lease_duration: lease_seconds * SECOND, renew_deadline: 2 * SECOND, retry_period: SECOND };
        Candidate::new(nowhere, "capi-pacer", "same-pod", timing)
    }

    #[tokio::test]
    async fn a_claim_lasts_its_own_duration_from_when_it_was_first_seen() {
        let (mut follower, start) = (candidate(5), Instant::now());
        let mut record = candidate(15).claimed(None);
        record.renew_time = Some(MicroTime(Timestamp::UNIX_EPOCH));
        let mut rest = |record: &_, at| follower.held_by_rival(Some(record), start + at * SECOND);

        assert_eq!(rest(&record, 0), Some(15 * SECOND), "the leader's clock does not matter");
        assert_eq!(rest(&record, 14), Some(SECOND));
        record.renew_time = Some(MicroTime(Timestamp::MIN));
        assert_eq!(rest(&record, 14), Some(15 * SECOND), "any change is a renewal");
        assert_eq!(rest(&record, 29), None);
    }

    #[tokio::test]
    async fn only_a_renewal_that_was_seen_to_happen_tells_the_leaders_time() {
        let mut follower = candidate(15);
        let at = |second| LeaseSpec {
            renew_time: Timestamp::from_second(second).ok().map(MicroTime),
            ..candidate(15).claimed(None)
        };
        follower.held_by_rival(Some(&at(0)), Instant::now());
        assert_eq!(follower.clock().now(), None);

        follower.last_read = Some(Instant::now());
        follower.held_by_rival(Some(&at(86_400)), Instant::now());
        assert_eq!(follower.clock().now().unwrap().as_second() / 86_400, 1);
    }

    #[tokio::test]
    async fn deleting_the_lease_does_not_end_a_claim_but_resigning_does() {
        let (mut follower, now) = (candidate(15), Instant::now());
        follower.held_by_rival(Some(&candidate(15).claimed(None)), now);

        assert_eq!(follower.held_by_rival(None, now + SECOND), Some(14 * SECOND));
        assert_eq!(follower.held_by_rival(Some(&LeaseSpec::default()), now + SECOND), None);
    }

    #[tokio::test]
    async fn a_term_ends_by_the_clock_even_if_nothing_runs_to_end_it() {
        let mut leader = candidate(15);
        let leadership = leader.leadership();
        assert!(!leadership.holds());

        leader.lead_until(Instant::now() + 3600 * SECOND);
        assert!(leadership.holds());
        leader.lead_until(Instant::now() + SECOND / 100);
        std::thread::sleep(SECOND / 100);
        assert!(!leadership.holds());
    }
}
