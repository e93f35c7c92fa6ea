//! The rule is written twice: in Rust, and in CEL as the webhook's match conditions. The real API server judges a
//! table of dry-run writes by the second, and each outcome must be what the first says.

use std::collections::BTreeSet;

use anyhow::Context;
use e2e::kinds::SET;
use e2e::{Object, Result, Scenario, Setup, Site, Value, eventually, json, scenario};
use fastrand::Rng;
use jiff::Timestamp;
use pacer_core::admission::{Decision, Request, Writer, concerns, decide};
use pacer_core::marks::{Ask, Marks, Permit};
use pacer_core::names::{ACKNOWLEDGED_MOVE, DESIRED_REPLICAS, ENABLED, REVISION};

const SETS: usize = 150;
const WRITES_TO_EACH: usize = 8;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(the_match_conditions_and_the_rust_rule_agree).alone_with(Setup::CrdsOnly).quick()]
}

fn the_match_conditions_and_the_rust_rule_agree(site: &Site) -> Result<()> {
    let _manager = site.management.start_manager(&[])?;
    let mut rng = Rng::with_seed(1);
    let mut requests = Vec::new();
    for n in 0..SETS {
        let stored = Stored::any(&mut rng, format!("set-{n}"));
        stored.create(site)?;
        for _ in 0..WRITES_TO_EACH {
            let (request, outcome) = stored.try_a_write(site, &mut rng, requests.len())?;
            assert_stored_as_ruled(&request, &outcome);
            requests.push(request);
        }
    }

    let audited = eventually("every write is in the audit log", || {
        let mut writes = site.management.audit(site.namespace())?;
        writes.retain(|write| write.uri.contains("dryRun"));
        (writes.len() == requests.len()).then_some(writes).context("some are not")
    })?;
    for write in &audited {
        let case: usize = write.uri.rsplit('=').next().unwrap_or_default().parse()?;
        assert_eq!(write.called_pacer, concerns(&requests[case]), "{:?}", requests[case]);
    }

    let kind = |r: &Request| (r.have.is_some(), decide(r, Timestamp::now()).map(|d| d.replicas == r.want));
    let kinds: BTreeSet<_> = requests.iter().map(kind).collect();
    assert_eq!(kinds.len(), 6, "creates and updates should each be passed by, admitted and clamped");
    Ok(())
}

fn assert_stored_as_ruled(request: &Request, outcome: &Object) {
    let marks = Marks::read(|key| outcome.annotation(key));
    // A new stamp has the webhook's own time.
    let stamped = marks.rollout.filter(|stamp| *stamp > Timestamp::UNIX_EPOCH);
    let untouched = Decision { replicas: request.want, marks: request.marks };
    let ruled = decide(request, stamped.unwrap_or_else(Timestamp::now)).unwrap_or(untouched);
    assert_eq!((outcome.replicas(), marks), (ruled.replicas as usize, ruled.marks), "{request:?}");
}

/// A set before the write. One with no replica count does not exist yet.
struct Stored {
    name: String,
    replicas: Option<u32>,
    deleting: bool,
    marks: Marks,
}

impl Stored {
    fn any(rng: &mut Rng, name: String) -> Self {
        if rng.u8(..5) == 0 {
            return Self { name, replicas: None, deleting: false, marks: Marks::default() };
        }
        let expires = pick(rng, &[Timestamp::UNIX_EPOCH, Timestamp::constant(1 << 33, 0)]);
        let marks = Marks {
            rollout: rng.bool().then_some(Timestamp::UNIX_EPOCH),
            wanted: rng.bool().then(|| Ask { replicas: rng.u32(..4), by_patch: rng.bool() }),
            permit: rng.bool().then(|| Permit { replicas: rng.u32(..4), expires }),
            size: None,
            guarded: rng.u8(..4) == 0,
        };
        Self { name, replicas: Some(rng.u32(..4)), deleting: rng.u8(..8) == 0, marks }
    }

    fn create(&self, site: &Site) -> Result<()> {
        let Some(replicas) = self.replicas else {
            return Ok(());
        };
        let mut annotations = json!({REVISION: "1", ACKNOWLEDGED_MOVE: "m1"});
        for (key, value) in self.marks.annotations() {
            json_patch::merge(&mut annotations, &json!({key: value}));
        }
        site.apply(SET, &self.name, self.manifest(replicas, &annotations))?;
        if self.deleting {
            site.delete(SET, &self.name)?;
        }
        Ok(())
    }

    /// Returns the write as the rule sees it, and what the API server would have stored.
    fn try_a_write(&self, site: &Site, rng: &mut Rng, case: usize) -> Result<(Request, Object)> {
        let planner = ("capi-machinedeployment", Writer::RolloutPlanner);
        let others = [("capi-pacer", Writer::Us), ("manager", Writer::Other), ("", Writer::Other)];
        let (field_manager, writer) = if rng.bool() { planner } else { pick(rng, &others) };
        let unusual = [(None, false), (Some("false"), false), (Some(" False "), false), (Some("yse"), true)];
        let (opt_in, enabled) = if rng.u8(..4) > 0 { (Some("true"), true) } else { pick(rng, &unusual) };
        let moves = [("m1", 0), ("m1", 0), ("m1,m2", 1), ("m2,m3", 2)];
        let (names, acknowledged) = self.replicas.map_or(("", 0), |_| pick(rng, &moves));
        let request = Request {
            writer,
            enabled,
            deleting: self.deleting,
            have: self.replicas,
            want: rng.u32(..4),
            desired: rng.u32(..4),
            begins: rng.u8(..3) == 0,
            changes_method: false,
            acknowledged,
            marks: self.marks,
        };

        let mut annotations = json!({
            REVISION: if request.begins { "2" } else { "1" },
            DESIRED_REPLICAS: request.desired.to_string(),
            ACKNOWLEDGED_MOVE: names,
        });
        json_patch::merge(&mut annotations, &json!({ENABLED: opt_in}));
        let (method, name, media, force) = match (self.replicas, writer) {
            (_, Writer::RolloutPlanner) => ("PATCH", self.name.as_str(), "apply-patch+yaml", "&force=true"),
            (Some(_), _) => ("PATCH", self.name.as_str(), "merge-patch+json", ""),
            (None, _) => ("POST", "", "json", ""),
        };
        let sets = site.api().path(SET);
        let url = format!("{sets}/{name}?dryRun=All&fieldManager={field_manager}{force}&case={case}");
        let body = self.manifest(request.want, &annotations);
        let outcome = site.api().json(method, &url, &format!("application/{media}"), &body);
        Ok((request, outcome.with_context(|| format!("{request:?}"))?))
    }

    fn manifest(&self, replicas: u32, annotations: &Value) -> Value {
        let infrastructure = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "None", "name": "none"});
        let machine = json!({
            "clusterName": "prod", "bootstrap": {"dataSecretName": "none"}, "infrastructureRef": infrastructure,
        });
        json!({
            "apiVersion": SET.api_version, "kind": SET.name,
            "metadata": {"name": self.name, "annotations": annotations, "finalizers": ["e2e/kept"]},
            "spec": {"clusterName": "prod", "replicas": replicas, "selector": {}, "template": {"spec": machine}},
        })
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
