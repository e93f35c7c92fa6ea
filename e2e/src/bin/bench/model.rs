//! The one Cluster that the real controllers build, and of which the fleet is copies.

use anyhow::Result;
use e2e::kinds::{CLUSTER, KUBEADM_CONFIG_TEMPLATE, KUBEADM_CONTROL_PLANE, MACHINE, POOL, RECORD, SET};
use e2e::stand_in::{Metal3, Provider, ProviderKinds};
use e2e::{ClusterSpec, Kind, Management, Object, PoolSpec, Site, json, tools};

/// In the model's text, these stand for a copy's namespace and for its number.
pub const NAMESPACE: &str = "site-yyyy";
pub const NUMBER: &str = "zzzz";
/// And this for its wave.
pub const WAVE: &str = "-987654321";

/// With a control plane of 3, these make 10 Machines.
pub const WORKERS: (&str, usize) = ("workers", 6);
pub const INGRESS: (&str, usize) = ("ingress", 1);
pub const MACHINES: usize = 3 + WORKERS.1 + INGRESS.1;

pub struct Model {
    /// Each object's kind, name and JSON.
    pub objects: Vec<(Kind, String, String)>,
    pub kinds: [Kind; 9],
    /// The namespace in which it was built.
    pub home: String,
}

impl Model {
    pub fn build(management: &Management, provider: &'static dyn Provider) -> Result<Self> {
        let ProviderKinds { host, machine_template, .. } = provider.kinds();
        let kinds = [
            host,
            machine_template,
            KUBEADM_CONFIG_TEMPLATE,
            KUBEADM_CONTROL_PLANE,
            CLUSTER,
            POOL,
            SET,
            MACHINE,
            RECORD,
        ];
        let (cluster, home) = (format!("cluster-{NUMBER}"), format!("model-{}", host.plural));
        let site = Site::new(management, &home, provider)?;
        let pools = [WORKERS, INGRESS].map(|(name, size)| PoolSpec::new(&format!("{cluster}-{name}"), size, (0, 1)));
        let spec = ClusterSpec::named(&cluster).kubeadm().with("settle", "0s").hosts(MACHINES);
        site.start(spec.with("control-plane", "paced").with("fleet", "all").with("wave", WAVE), pools)?;
        site.wait("we have made our notes", |state| {
            let mut members = state.control_plane_machines(&cluster);
            members.all(|machine| machine.annotation("capi-pacer.io/guarded").is_some())
                && state.all(SET).all(|set| set.annotation("capi-pacer.io/lineage").is_some())
        })?;
        site.wait("the Cluster is available", |state| state.all(CLUSTER).all(|cluster| cluster.is("Available")))?;
        if host == Metal3.kinds().host {
            inspect_hosts(&site)?;
        }

        let mut objects = Vec::new();
        for kind in kinds.into_iter().filter(|kind| *kind != RECORD) {
            objects.extend(site.api().list(kind)?.into_iter().map(|object| (kind, object)));
        }
        let uids: Vec<_> = objects.iter().map(|(_, object)| object.text("/metadata/uid").to_owned()).collect();
        objects.extend([WORKERS, INGRESS].into_iter().flat_map(|pool| records(&home, &cluster, pool)));
        // Names and UIDs get the copy's number in them, wherever they stand.
        let numbered = |text: &str| {
            let named = text.replace(&home, NAMESPACE).replace("host-0", &format!("{cluster}-host-0"));
            uids.iter().fold(named, |text, uid| text.replace(uid, &format!("{NUMBER}{}", &uid[NUMBER.len()..])))
        };
        let stored = |(kind, mut object): (Kind, Object)| {
            json_patch::merge(&mut object.0, &json!({"metadata": {"resourceVersion": null}}));
            (kind, numbered(object.name()), numbered(&object.to_string()))
        };
        let objects = objects.into_iter().map(stored).collect();
        Ok(Self { objects, kinds, home })
    }

    /// The mean size of a kind's objects.
    pub fn bytes(&self, kind: Kind) -> usize {
        let sizes: Vec<_> = self.objects.iter().filter(|(of, ..)| *of == kind).map(|(.., text)| text.len()).collect();
        sizes.iter().sum::<usize>() / sizes.len()
    }
}

/// The stand-in's hosts have only what scenarios read. A real one also has what its inspection found.
fn inspect_hosts(site: &Site) -> Result<()> {
    let (kind, documents) = (Metal3.kinds().host, tools::documents(include_str!("host.yaml"))?);
    let details = &documents[0];
    for host in site.api().list(kind)? {
        site.api().patch(kind, host.name(), details)?;
        site.api().patch_status(kind, host.name(), &details["status"])?;
    }
    Ok(())
}

/// As many finished rollouts as a pool keeps.
fn records(namespace: &str, cluster: &str, (pool, size): (&str, usize)) -> Vec<(Kind, Object)> {
    let pool = format!("{cluster}-{pool}");
    let record = |revision: usize| {
        let at = format!("2026-01-{revision:02}T00:00:00Z");
        let machine = |number: usize| {
            let (name, is_old) = (format!("{pool}-{revision}-{number}"), number < size);
            let stages =
                if is_old { ["draining", "cleaning", "gone"] } else { ["provisioning", "joining", "available"] };
            let stages: std::collections::BTreeMap<_, _> = stages.into_iter().map(|stage| (stage, &at)).collect();
            let outcome = if is_old { "Removed" } else { "Serving" };
            json!({"name": name, "node": name, "host": name, "isOld": is_old, "isGone": is_old, "outcome": outcome, "stages": stages})
        };
        let labels = json!({"cluster.x-k8s.io/cluster-name": cluster, "cluster.x-k8s.io/deployment-name": pool, "capi-pacer.io/open": "false"});
        let name = format!("{pool}-{revision}-202601{revision:02}-000000");
        let metadata = json!({"namespace": namespace, "name": name, "uid": format!("record-{name}"), "labels": labels});
        let machines: Vec<_> = (0..2 * size).map(machine).collect();
        let spec = json!({"clusterName": cluster, "pool": pool, "revision": revision, "started": at, "ended": at, "outcome": "Finished", "machines": machines});
        (
            RECORD,
            Object(
                json!({"apiVersion": "capi-pacer.io/v1alpha1", "kind": "RolloutRecord", "metadata": metadata, "spec": spec}),
            ),
        )
    };
    (1..=10).map(record).collect()
}
