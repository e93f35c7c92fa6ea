//! A real Prometheus on loopback.

use std::fs;
use std::ops::Deref;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Api, Management, Object, Process, free_port, tools};

pub struct Prometheus {
    pub port: u16,
    prefix: String,
    process: Process,
}

impl Prometheus {
    /// Serves under `/PREFIX`. It scrapes and evaluates what `config` says, every second.
    pub fn start(management: &Management, prefix: &str, mut config: Value) -> Result<Self> {
        let port = free_port()?;
        let name = format!("prometheus-{port}");
        let file = management.folder().join(format!("{name}.yaml"));
        config["global"] = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        fs::write(&file, config.to_string())?;
        let args = [
            format!("--config.file={}", file.display()),
            format!("--storage.tsdb.path={}", management.folder().join(&name).display()),
            format!("--web.listen-address=127.0.0.1:{port}"),
            format!("--web.route-prefix=/{prefix}"),
        ];
        let mut process = management.spawn(&name, &tools::installed("bin/prometheus")?, &args)?;
        let api = Api::on_port(port)?;
        process.wait_ready(|| api.text(&format!("/{prefix}/-/ready")).map(drop))?;
        Ok(Self { port, prefix: prefix.to_owned(), process })
    }

    /// The job that scrapes `/metrics` on a loopback port.
    pub fn job(name: &str, port: u16) -> Value {
        json!({"job_name": name, "static_configs": [{"targets": [format!("127.0.0.1:{port}")]}]})
    }

    /// The series that an instant query returns.
    pub fn query(&self, query: &str) -> Result<Vec<Value>> {
        let form = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let reply = Api::on_port(self.port)?.text(&format!("/{}/api/v1/query?{form}", self.prefix))?;
        Ok(Object(serde_json::from_str(&reply)?).items("/data/result").to_vec())
    }
}

impl Deref for Prometheus {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
