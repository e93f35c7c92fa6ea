use pacer_core::model::{Counters, HostFault, Labels};
use serde_json::{Value, json};

use super::*;
use crate::capi::Object;

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io";
const METAL3: Kind = Kind::of(INFRASTRUCTURE, "Metal3MachineTemplate");
const BARE_METAL_HOST: Kind = Kind::of("metal3.io", "BareMetalHost");

/// A store with the Cluster `one`, whose pool `workers` has one set and one Machine.
struct Fixture(Store);

impl Fixture {
    fn on(template: &Kind) -> Self {
        let infrastructure = json!({"apiGroup": template.group, "kind": template.name, "name": "a"});
        let owned_by =
            |kind, name| json!({"ownerReferences": [{"apiVersion": "v", "kind": kind, "name": name, "uid": "u"}]});
        Self(Store::default())
            .with(&kind::CLUSTER, "one", json!({}))
            .with(&kind::POOL, "workers", json!({"spec": {"clusterName": "one", "replicas": 10}, "status": {"observedGeneration": 0}}))
            .with(&kind::SET, "set", json!({
                "metadata": owned_by("MachineDeployment", "workers"),
                "spec": {"clusterName": "one", "replicas": 1, "template": {"spec": {"infrastructureRef": infrastructure}}},
            }))
            .with(&kind::MACHINE, "machine", json!({
                "metadata": owned_by("MachineSet", "set"),
                "spec": {"clusterName": "one", "infrastructureRef": {"name": "server"}},
            }))
            .with(template, "a", json!({}))
    }

    fn with(mut self, kind: &Kind, name: &str, mut object: Value) -> Self {
        let namespace = if *kind == kind::CRD { "" } else { "prod" };
        json_patch::merge(&mut object, &json!({"metadata": {"name": name, "namespace": namespace}}));
        self.0.put(kind, Entry::of(kind, &serde_json::from_value::<Object>(object).unwrap()));
        self.0.set_listing(kind, Listing::Complete);
        self
    }

    fn with_control_plane(self, kind: &'static str, object: Value) -> Self {
        let reference = json!({"apiGroup": CONTROL_PLANE, "kind": kind, "name": "cp"});
        self.with(&kind::CLUSTER, "one", json!({"spec": {"controlPlaneRef": reference}})).with(
            &Kind::of(CONTROL_PLANE, kind),
            "cp",
            object,
        )
    }

    fn site(&self) -> Site {
        Snapshot::of(&self.0, &Scope::default()).site
    }

    fn cluster(&self) -> Cluster {
        self.site().clusters.remove(0)
    }

    fn template(&self) -> pacer_core::model::Template {
        self.cluster().pools[0].sets[0].template.clone()
    }
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

#[test]
fn percentages_resolve_as_upstream_resolves_them() {
    for (surge, unavailable, resolved) in [
        (json!("25%"), json!("25%"), (3, 2)),
        (json!(0), json!("5%"), (0, 1)),
        (json!(0), json!("200%"), (0, 10)),
        (Value::Null, Value::Null, (1, 0)),
    ] {
        let rollout = json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}});
        let pool = json!({"spec": {"clusterName": "one", "replicas": 10, "rollout": rollout}});
        let pool = Fixture::on(&METAL3).with(&kind::POOL, "workers", pool).cluster().pools.remove(0);
        assert_eq!((pool.max_surge, pool.max_unavailable), resolved);
    }
}

#[test]
fn an_undecodable_machine_holds_its_own_cluster_and_no_other() {
    let broken = json!({"spec": {"clusterName": "two"}, "status": {"conditions": "none"}});
    let site = Fixture::on(&METAL3).with(&kind::CLUSTER, "two", json!({})).with(&kind::MACHINE, "odd", broken).site();
    assert_eq!(site.clusters[0].problems, []);
    assert!(site.clusters[1].is_miscounted());
    assert!(
        site.clusters[1].problems[0].to_string().starts_with("Machine odd cannot be decoded at status.conditions: ")
    );
}

#[test]
fn the_name_of_a_cluster_that_does_not_exist_stays_text() {
    let pool = json!({"spec": {"clusterName": "\u{1b}[2J", "replicas": 1}});
    let cluster = Fixture::on(&METAL3).with(&kind::POOL, "stray", pool).cluster();
    assert_eq!(cluster.problems[0].to_string(), "Cluster \\u{1b}[2J does not exist");
}

#[test]
fn a_pool_whose_sets_lag_behind_its_revision_is_behind() {
    let at = |revision| {
        let pool = json!({
            "metadata": {"annotations": {pacer_core::names::REVISION: revision}},
            "spec": {"clusterName": "one", "replicas": 1}, "status": {"observedGeneration": 0},
        });
        Fixture::on(&METAL3).with(&kind::POOL, "workers", pool).cluster().pools[0].behind
    };
    assert_eq!((at("0"), at("2")), (false, true));
}

#[test]
fn a_kind_is_read_at_the_latest_version_of_its_newest_contract() {
    let kind = Kind::of(CONTROL_PLANE, "KThreesControlPlane");
    let version = |labels: Value| {
        let crd = json!({"metadata": {"labels": labels}});
        let fixture = Fixture::on(&METAL3).with(&kind::CRD, "kthreescontrolplanes.controlplane.cluster.x-k8s.io", crd);
        fixture.0.resource(&kind).map(|resource| resource.version)
    };
    assert_eq!(version(json!({"cluster.x-k8s.io/v1beta1": "v1beta2_v1beta1_v1alpha3"})).unwrap(), "v1beta2");
    assert_eq!(
        version(json!({"cluster.x-k8s.io/v1beta1": "v1", "cluster.x-k8s.io/v1beta2": "v1alpha2"})).unwrap(),
        "v1alpha2"
    );
    assert!(version(json!({})).unwrap_err().contains("has no contract label"));
}

#[test]
fn a_missing_counter_is_no_information_unless_the_provider_omits_zeros() {
    let counters = |kind| {
        let plane = json!({"status": {"replicas": 3, "readyReplicas": 3}});
        Fixture::on(&METAL3).with_control_plane(kind, plane).cluster().control_plane.unwrap().counters
    };
    assert_eq!(counters("TalosControlPlane"), Counters { total: Some(3), up_to_date: None, available: Some(3) });
    assert_eq!(counters("KThreesControlPlane").up_to_date, Some(0));
}

#[test]
fn a_forbidden_or_absent_inventory_is_neither_empty_nor_plenty() {
    let mut fixture = Fixture::on(&METAL3);
    assert!(
        fixture.template().unreadable_hosts.unwrap().starts_with("The CRD baremetalhosts.metal3.io is not installed")
    );
    fixture.0.set_listing(&BARE_METAL_HOST, Listing::refused(&BARE_METAL_HOST, 403));
    assert!(fixture.template().unreadable_hosts.unwrap().contains("it is forbidden"));

    let unknown = Fixture::on(&Kind::of(INFRASTRUCTURE, "OtherMachineTemplate")).template();
    assert_eq!((unknown.claim, unknown.unreadable_hosts), (None, None));
}

#[test]
fn metal3_hosts_are_free_only_as_capm3_would_have_them() {
    let host = |patch: Value| {
        let mut host = json!({"status": {"provisioning": {"state": "available"}, "errorMessage": ""}});
        json_patch::merge(&mut host, &patch);
        Fixture::on(&METAL3).with(&BARE_METAL_HOST, "host", host).site().hosts.remove(0)
    };
    assert!(host(json!({})).is_free());
    for (annotation, fault) in [
        ("capi.metal3.io/unhealthy", HostFault::Unhealthy),
        ("capm3.metal3.io/unhealthy", HostFault::Unhealthy),
        ("baremetalhost.metal3.io/paused", HostFault::Paused),
        ("baremetalhost.metal3.io/detached", HostFault::Detached),
    ] {
        assert_eq!(host(json!({"metadata": {"annotations": {annotation: ""}}})).fault, Some(fault));
    }
    assert_eq!(host(json!({"status": {"errorMessage": "BMC"}})).fault, Some(HostFault::InError));
    assert!(host(json!({"status": {"provisioning": {"state": "preparing"}}})).busy);

    let kept = host(json!({
        "metadata": {"labels": {"infrastructure.cluster.x-k8s.io/node-reuse": "md-workers"}},
        "spec": {"consumerRef": {"kind": "Cluster", "name": "one"}},
    }));
    assert_eq!((kept.is_free(), kept.reserved_for.as_deref()), (true, Some("md-workers")));
}

#[test]
fn a_machine_is_joined_to_the_host_that_names_it() {
    let used = json!({"spec": {"consumerRef": {"kind": "Metal3Machine", "name": "server", "namespace": "prod"}}});
    let fixture = Fixture::on(&METAL3).with(&BARE_METAL_HOST, "free", json!({})).with(&BARE_METAL_HOST, "used", used);
    assert_eq!(fixture.cluster().pools[0].sets[0].machines[0].host, Some(1));
    assert_eq!(fixture.template().claim.unwrap().owner, "md-workers");
}

#[test]
fn host_selector_operators_mean_what_they_mean_to_capm3() {
    let template = |operator: &str, values: &[&str]| {
        let selector = json!({"matchExpressions": [{"key": "disks", "operator": operator, "values": values}]});
        let template = json!({"spec": {"template": {"spec": {"hostSelector": selector}}}});
        Fixture::on(&METAL3).with(&BARE_METAL_HOST, "host", json!({})).with(&METAL3, "a", template).template()
    };
    for (operator, values, with_four_and_without) in [
        ("==", &["4"][..], [true, false]),
        ("!=", &["4"], [false, true]),
        ("In", &["2", "4"], [true, false]),
        ("NotIn", &["2"], [true, true]),
        ("Exists", &[], [true, false]),
        ("!", &[], [false, true]),
        ("gt", &["3"], [true, false]),
        ("lt", &["4"], [false, false]),
    ] {
        let selector = template(operator, values).claim.unwrap().selector;
        assert_eq!(
            [labels(&[("disks", "4")]), labels(&[])].map(|host| selector.matches(&host)),
            with_four_and_without,
            "{operator}"
        );
    }
    for (operator, values) in [("DoesNotExist", &[][..]), ("in", &[]), ("gt", &["many"])] {
        assert!(template(operator, values).unreadable_hosts.unwrap().contains(operator));
    }
}

#[test]
fn tinkerbell_terms_are_alternatives_in_any_namespace() {
    let kind = Kind::of(INFRASTRUCTURE, "TinkerbellMachineTemplate");
    let required = ["1", "2"].map(|rack| json!({"labelSelector": {"matchLabels": {"rack": rack}}}));
    let template = json!({"spec": {"template": {"spec": {"hardwareAffinity": {"required": required}}}}});
    let fixture =
        Fixture::on(&kind).with(&kind, "a", template).with(&Kind::of("tinkerbell.org", "Hardware"), "host", json!({}));
    let claim = fixture.template().claim.unwrap();
    assert_eq!(claim.namespace, None);
    assert_eq!(["2", "3"].map(|rack| claim.selector.matches(&labels(&[("rack", rack)]))), [true, false]);
}

#[test]
fn hetzner_disks_must_fit_the_raid_setting() {
    let (kind, hosts) =
        (Kind::of(INFRASTRUCTURE, "HetznerBareMetalMachineTemplate"), Kind::of(INFRASTRUCTURE, "HetznerBareMetalHost"));
    let fits = |swraid: u8, hints: Value| {
        let template = json!({"spec": {"template": {"spec": {"installImage": {"swraid": swraid}}}}});
        let fixture = Fixture::on(&kind).with(&kind, "a", template).with(
            &hosts,
            "host",
            json!({"spec": {"rootDeviceHints": hints}}),
        );
        fixture.template().claim.unwrap().fits(&fixture.site().hosts[0], None)
    };
    assert_eq!([0, 1].map(|swraid| fits(swraid, json!({"wwn": "a"}))), [true, false]);
    assert_eq!([0, 1].map(|swraid| fits(swraid, json!({"raid": {"wwn": ["a", "b"]}}))), [false, true]);
    assert_eq!(
        [0, 1].map(|swraid| fits(swraid, Value::Null)),
        [false, false],
        "it would be claimed, and never provisioned"
    );
}
