//! Times `status` and `plan` as users run them, and `kubectl get` of the same objects.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::kinds::{POOL, RECORD};
use e2e::{Management, json, tools};

use crate::fleet::Fleet;
use crate::managers::peak_memory;
use crate::model::WORKERS;

/// The shortest of two runs, and its peak in MiB.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub time: Duration,
    pub memory: f64,
}

#[derive(Debug)]
pub struct Commands {
    pub status: Cost,
    /// Of a change to the larger pool of every Cluster.
    pub plan: Cost,
    pub kubectl: Cost,
}

impl Commands {
    pub fn time(
        management: &Management,
        program: &Path,
        fleet: &Fleet,
        numbers: std::ops::Range<usize>,
    ) -> Result<Self> {
        let edit = |number| {
            let cluster = fleet.copy(number);
            let metadata = json!({"namespace": cluster.namespace, "name": format!("{}-{}", cluster.name, WORKERS.0)});
            let spec = json!({"template": {"spec": {"failureDomain": "hall-3"}}});
            json!({"apiVersion": POOL.api_version, "kind": POOL.name, "metadata": metadata, "spec": spec})
        };
        let file = management.folder().join("edits.yaml");
        std::fs::write(&file, serde_saphyr::to_string_multiple(&numbers.map(edit).collect::<Vec<_>>())?)?;
        let read = fleet.model.kinds.iter().filter(|kind| **kind != RECORD);
        let kinds = read.map(|kind| format!("{}.{}", kind.plural, kind.group())).collect::<Vec<_>>().join(",");
        let run = |program: &Path, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments).arg("--kubeconfig").arg(management.kubeconfig()).env("HOME", management.folder());
            let [first, second] = [cost(&mut command)?, cost(&mut command)?];
            anyhow::Ok(if first.time < second.time { first } else { second })
        };
        Ok(Self {
            status: run(program, &["status", "-A"])?,
            plan: run(program, &["plan", "-A", "-f", &file.to_string_lossy()])?,
            kubectl: run(&tools::installed("bin/kubectl")?, &["get", "-A", &kinds])?,
        })
    }
}

fn cost(command: &mut Command) -> Result<Cost> {
    let (began, mut child, mut memory) = (Instant::now(), command.stdout(Stdio::null()).spawn()?, 0.0);
    loop {
        memory = peak_memory(child.id()).unwrap_or(memory);
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} ended with {status}");
            return Ok(Cost { time: began.elapsed(), memory });
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
