//! `plan` against what then really happens. The error of its time is printed, and never asserted.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use e2e::kinds::{CLUSTER, CLUSTER_ROLE, POOL};
use e2e::{
    Cluster, ClusterSpec, HOLD, Kind, Mark, NEXT_VERSION, Object, PoolSpec, Result, Scenario, Site, State, Value,
};
use e2e::{eventually, json, scenario, tools};
use jiff::Timestamp;

use crate::cli::shell::Shell;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(no_spare),
        scenario!(one_spare),
        scenario!(a_budget),
        scenario!(a_missing_host),
        scenario!(a_cluster_class),
        scenario!(what_each_tool_removes),
        scenario!(the_job_of_the_runbook),
    ]
}

fn no_spare(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("db", 1, (0, 1)).with("order", "1"), PoolSpec::new("web", 2, (0, 1))];
    let spec = ClusterSpec::default().control_plane_machines().control_plane_surge(0).hosts(6);
    let mut trial = Trial::prepare(site, spec, pools)?;
    trial.edit("prod-cp", json!({"spec": {"version": NEXT_VERSION}}))?;
    for pool in ["db", "web"] {
        trial.edit(pool, json!({"spec": {"template": {"spec": {"version": NEXT_VERSION}}}}))?;
    }
    trial.comes_true(&["prod-cp", "web", "db"], 1)
}

fn one_spare(site: &Site) -> Result<()> {
    let pool = |name, replicas, order| PoolSpec::new(name, replicas, (1, 0)).with("order", order);
    let pools = [pool("batch", 2, "2"), pool("lab", 1, "0"), pool("web", 2, "1")];
    let mut trial = Trial::prepare(site, ClusterSpec::default().hosts(6), pools)?;
    trial.new_image("batch")?;
    trial.edit("web", json!({"spec": {"rollout": {"after": format!("{:.0}", Timestamp::now())}}}))?;
    let in_place = json!({"minReadySeconds": 1, "deletion": {"nodeDrainTimeoutSeconds": 60}});
    trial.edit("lab", json!({"spec": {"template": {"metadata": {"labels": {"tier": "lab"}}, "spec": in_place}}}))?;
    trial.comes_true(&["web", "batch"], 0)
}

fn a_budget(site: &Site) -> Result<()> {
    let pools = [
        PoolSpec::new("a", 2, (0, 2)),
        PoolSpec::new("b", 2, (0, 2)),
        PoolSpec::new("c", 1, (0, 1)).with("order", "1"),
    ];
    let mut trial = Trial::prepare(site, ClusterSpec::default().hosts(5), pools)?;
    trial.edit("prod", json!({"metadata": {"annotations": {"capi-pacer.io/max-unavailable": "60%"}}}))?;
    trial.new_image("a")?;
    trial.new_image("b")?;
    trial.edit("c", json!({"spec": {"template": {"spec": {"failureDomain": "rack-2"}}}}))?;
    assert_eq!(trial.plan(0)?["clusterApiAlone"]["mostDown"], 5);
    trial.comes_true(&["a", "b", "c"], 3)
}

fn a_missing_host(site: &Site) -> Result<()> {
    let role = json!({"role": "storage"});
    site.hardware.rack(2, &role)?;
    let pool = PoolSpec::new("storage", 2, (1, 0)).on_hosts("role", "storage");
    let mut trial = Trial::prepare(site, ClusterSpec::default().hosts(1), [pool])?;
    trial.new_image("storage")?;
    let plan = trial.plan(6)?;
    assert_eq!(plan["lanes"][1]["obstacle"]["reason"], "NoSpareHost");
    assert_eq!(
        plan["remedies"][0]["steps"],
        json!([format!("add 1 host with role=storage in namespace {}", site.namespace())])
    );

    let applied = trial.apply()?;
    trial.pools[0].wait_held("NoSpareHost")?;
    site.wait_quiet(3)?;
    site.during(applied..).untouched()?;
    assert!(trial.admin.ok("capi-pacer status")?.contains("no end as things stand"));
    trial.reader.exits(6, "capi-pacer plan")?;

    let racked = site.mark("the remedy")?;
    site.hardware.rack(1, &role)?;
    trial.pools[0].wait_whole()?;
    trial.compare(&plan["start"], &plan["remedies"][0], racked)
}

fn a_cluster_class(site: &Site) -> Result<()> {
    // With no order, the topology lets db start while the last of web is still on its way up.
    let pools = [PoolSpec::new("web", 2, (0, 1)), PoolSpec::new("db", 1, (0, 1)).with("order", "1")];
    let mut trial = Trial::prepare(site, ClusterSpec::default().cluster_class(), pools)?;
    trial.manifests.0.retain(|manifest| manifest["kind"] == "Cluster");
    trial.edit("prod", json!({"spec": {"topology": {"version": NEXT_VERSION}}}))?;
    trial.comes_true(&["web", "db"], 1)
}

/// The pool has no Machines, so that only its spec changes. It passes from one tool to the next.
fn what_each_tool_removes(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("web", 0, (0, 1))])?;
    let shell = Shell::of(site)?;
    let (file, mut manifests) = (home(&shell)?.join("site.yaml"), Manifests::of(site, &cluster)?);
    let mut set = |seconds: Value| {
        manifests.edit(
            &json!({"metadata": {"name": "web"}, "spec": {"template": {"spec": {"minReadySeconds": seconds}}}}),
        )?;
        manifests.save(&file)
    };
    for (apply, by_hand) in [("apply", false), ("apply --server-side", false), ("apply --server-side", true)] {
        let apply = format!("cd; kubectl {apply} -f site.yaml");
        set(5.into())?;
        shell.ok(&apply)?;
        if by_hand {
            site.edit(POOL, &pool.name, &json!({"spec": {"template": {"spec": {"minReadySeconds": 6}}}}))?;
        }
        set(Value::Null)?;
        let plan = shell.ok("cd; capi-pacer plan -f site.yaml")?;
        shell.ok(&apply)?;
        let is_removed = site.api().get(POOL, "web")?["spec"]["template"]["spec"]["minReadySeconds"].is_null();
        assert_eq!((is_removed, plan.contains("minReadySeconds is removed")), (!by_hand, !by_hand), "{apply}: {plan}");
    }
    Ok(())
}

fn the_job_of_the_runbook(site: &Site) -> Result<()> {
    let (shell, read) = (Shell::of(site)?, |path| std::fs::read_to_string(tools::root().join(path)));
    let (home, page, example) = (home(&shell)?, read("docs/runbooks/gitops.md")?, read("docs/examples/site.yaml")?);
    let job = page.split("```").find_map(|block| block.strip_prefix("yaml workflow\n")).context("no job")?;
    std::fs::write(home.join("job.yaml"), job)?;
    shell.ok(&format!("cd; {} job.yaml", tools::installed("bin/actionlint")?.display()))?;

    let job = Object(serde_saphyr::from_str(job)?);
    let step = job.items("/jobs/plan/steps").iter().find(|step| step["name"] == "Plan").context("no step")?;
    for (replicas, exit, told) in [(3, 0, "deletes 1 Machine"), (5, 6, "add 1 host with role=storage")] {
        for (checkout, replicas) in [("main", 4), ("branch", replicas)] {
            let folder = home.join(checkout).join("sites/paris");
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join("site.yaml"), example.replace("replicas: 4", &format!("replicas: {replicas}")))?;
            std::fs::write(folder.join("kustomization.yaml"), "{namespace: prod, resources: [site.yaml]}")?;
        }
        shell.exits(exit, &format!("cd; set -e; {}", step["run"].as_str().context("no script")?))?;
        let comment = std::fs::read_to_string(home.join("plan.md"))?;
        ensure!(comment.starts_with("### ") && comment.contains(told), "{comment}");
    }
    Ok(())
}

/// The manifests of a Cluster, its control plane and its pools, as a user would keep them.
pub struct Manifests(Vec<Value>);

impl Manifests {
    pub fn of(site: &Site, cluster: &Cluster) -> Result<Self> {
        let state = site.now();
        let kinds = [CLUSTER, cluster.control_plane.kind()?, POOL].into_iter();
        let objects = kinds.flat_map(|kind| state.all(kind).map(move |object| (kind, object)));
        let manifest = |(kind, object): (Kind, &Object)| {
            let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
            annotations.retain(|key, _| key.starts_with("capi-pacer.io/"));
            let metadata = json!({"name": object.name(), "annotations": annotations});
            json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": object["spec"]})
        };
        Ok(Self(objects.map(manifest).collect()))
    }

    /// Merges into the manifest of that name.
    pub fn edit(&mut self, edit: &Value) -> Result<()> {
        let manifest = self.0.iter_mut().find(|manifest| manifest["metadata"]["name"] == edit["metadata"]["name"]);
        let manifest = manifest.with_context(|| format!("no manifest is named as in {edit}"))?;
        // The control plane may be a stand-in.
        let kind = manifest["kind"].clone();
        json_patch::merge(manifest, edit);
        manifest["kind"] = kind;
        Ok(())
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        Ok(std::fs::write(file, serde_saphyr::to_string_multiple(&self.0)?)?)
    }
}

pub fn home(shell: &Shell) -> Result<PathBuf> {
    Ok(shell.ok("echo $HOME")?.trim().into())
}

struct Trial<'s> {
    site: &'s Site<'s>,
    cluster: Cluster<'s>,
    pools: Vec<e2e::Pool<'s>>,
    manifests: Manifests,
    file: PathBuf,
    admin: Shell<'s>,
    /// May list, and no more.
    reader: Shell<'s>,
    /// No host has been cleaned yet, so there is no history of that.
    flags: String,
}

impl<'s> Trial<'s> {
    fn prepare<const N: usize>(site: &'s Site<'s>, spec: ClusterSpec, pools: [PoolSpec; N]) -> Result<Self> {
        let seconds = std::env::var("E2E_HARDWARE_SECONDS").map_or(Ok(1), |text| text.parse())?;
        site.hardware.set_times(Duration::from_secs(seconds), Duration::from_secs(seconds));
        let (cluster, pools) = site.start(spec, pools)?;
        let (admin, reader) = (Shell::of(site)?, reader(site)?);
        let (manifests, file) = (Manifests::of(site, &cluster)?, home(&admin)?.join("site.yaml"));
        let flags = format!("--drain-time 0s --clean-time {seconds}s -o json");
        Ok(Self { site, cluster, pools: pools.into(), manifests, file, admin, reader, flags })
    }

    fn edit(&mut self, name: &str, mut edit: Value) -> Result<()> {
        edit["metadata"]["name"] = name.into();
        self.manifests.edit(&edit)?;
        self.manifests.save(&self.file)
    }

    fn new_image(&mut self, name: &str) -> Result<()> {
        let pool = self.pools.iter().find(|pool| pool.name == name).context("no such pool")?;
        self.edit(name, pool.image_patch("b")?)
    }

    /// The live forecast, once a saved copy of the site has given the same one.
    fn plan(&self, exit: i32) -> Result<Value> {
        let (file, plane) = (self.file.display(), self.cluster.control_plane.kind()?.plural);
        let plan = format!("capi-pacer plan -f {file} {} --start {:.0}", self.flags, Timestamp::now());
        let live: Value = serde_json::from_str(&self.reader.exits(exit, &plan)?)?;
        let kinds =
            format!("clusters,{plane},machinedeployments,machinesets,machines,metal3machinetemplates,baremetalhosts");
        let offline = self
            .admin
            .exits(exit, &format!("kubectl get {kinds} -o yaml --show-managed-fields | {plan} --offline -f -"))?;
        let offline: Value = serde_json::from_str(&offline)?;
        for part in ["paced", "clusterApiAlone", "lanes", "remedies", "times"] {
            assert_eq!(live[part], offline[part], "{part}");
        }
        Ok(live)
    }

    fn apply(&self) -> Result<Mark> {
        let before = self.site.mark("the manifests are applied")?;
        self.admin.ok(&format!("kubectl apply -f {}", self.file.display()))?;
        Ok(before)
    }

    /// `order` has those in which a Machine moves, as they start.
    fn comes_true(&self, order: &[&str], most_down: usize) -> Result<()> {
        let (plan, before) = (self.plan(0)?, self.site.now());
        let lanes = plan["lanes"].as_array().context("no lanes")?;
        let moving: Vec<_> = lanes.iter().filter(|lane| !lane["start"].is_null()).collect();
        assert_eq!(moving.iter().map(|lane| &lane["name"]).collect::<Vec<_>>(), order, "{plan:#}");
        assert_eq!(plan["paced"]["mostDown"], most_down);

        // kubectl writes one object at a time, and may stall between two. And real rebuilds last until all that
        // may run together have begun.
        self.cluster.annotate(HOLD, Some("kubectl is at work"))?;
        self.site.hardware.hold_provisioning(most_down > 1);
        let applied = self.apply()?;
        self.cluster.annotate(HOLD, None)?;
        self.site.wait("the peak is reached", |_| self.site.during(applied..).most_down >= most_down)?;
        self.site.hardware.hold_provisioning(false);
        self.admin.ok("capi-pacer wait --timeout 20m")?;
        for pool in &self.pools {
            let lane = lanes.iter().find(|lane| lane["name"] == pool.name).context("a pool has no lane")?;
            let record = pool.during(applied..);
            let real = json!([!record.deleted.is_empty(), record.created.len(), record.deleted.len()]);
            assert_eq!(json!([lane["rolls"], lane["created"], lane["deleted"]]), real, "{}", pool.name);
        }
        // In this order, so that the history has that state.
        let (after, history) = (self.site.now(), self.site.history());
        let leaves = |lane: &Value| history.first(applied.., |state| members(state, lane) != members(&before, lane));
        let arrives = |lane: &Value| history.first(applied.., |state| members(state, lane) == members(&after, lane));
        for (position, later) in moving.iter().enumerate() {
            let is_sequential = |earlier: &&&Value| earlier["end"].as_str() <= later["start"].as_str();
            for earlier in moving[..position].iter().filter(is_sequential) {
                ensure!(arrives(earlier) < leaves(later), "{} did not wait for {}", later["name"], earlier["name"]);
            }
        }
        self.compare(&plan["start"], &plan["paced"], applied)
    }

    fn compare(&self, start: &Value, outcome: &Value, from: Mark) -> Result<()> {
        assert_eq!(outcome["mostDown"], self.site.during(from..).most_down);
        // In this order, so that the history has that state.
        let (after, history) = (self.site.now(), self.site.history());
        let all = |state: &State| -> Vec<_> {
            state.all(e2e::kinds::MACHINE).map(|machine| (machine.name().to_owned(), machine.is("Available"))).collect()
        };
        let end = history.first(from.., |state| all(state) == all(&after)).context("it never ended")?;
        let began = history
            .first(from.., |state| state.all(POOL).any(|pool| pool.is("RollingOut")))
            .context("it never began")?;
        let [start, finish] = [start, &outcome["finish"]].map(|time| serde_json::from_value::<Timestamp>(time.clone()));
        let (forecast, real) =
            (finish?.duration_since(start?).as_secs_f64(), history.elapsed(began..=end).as_secs_f64());
        let error = 100.0 * (forecast - real) / real;
        eprintln!("{}: forecast {forecast:.0} s, real {real:.0} s, error {error:+.1}%", self.site.namespace());
        Ok(())
    }
}

/// A lane's Machines, and whether each serves.
fn members(state: &State, lane: &Value) -> Vec<(String, bool)> {
    let is_member = |machine: &&Object| match machine.pool() {
        Some(pool) => lane["name"] == pool,
        None => lane["kind"] != POOL.name,
    };
    let machines = state.all(e2e::kinds::MACHINE).filter(is_member);
    machines.map(|machine| (machine.name().to_owned(), state.is_serving(machine))).collect()
}

fn reader<'s>(site: &'s Site) -> Result<Shell<'s>> {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let (shell, name) = (Shell::of_tenant(site, "reader", &["list"])?, site.namespace());
    let groups = ["controlplane", "infrastructure", "bootstrap"].map(|part| format!("{part}.cluster.x-k8s.io"));
    let groups = [&groups[..], &["metal3.io".to_owned(), "apiextensions.k8s.io".to_owned()]].concat();
    let api = site.management.api();
    let rules = json!({"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]});
    api.apply(CLUSTER_ROLE, name, rules)?;
    let subjects = json!([{"kind": "ServiceAccount", "name": "reader", "namespace": name}]);
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects});
    api.apply(Kind::new(RBAC, "ClusterRoleBinding", "clusterrolebindings"), name, binding)?;
    eventually("the ClusterRole is in force", || shell.ok("kubectl auth can-i list baremetalhosts.metal3.io"))?;
    Ok(shell)
}
