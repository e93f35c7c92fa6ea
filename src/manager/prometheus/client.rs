//! One instant query, to the server that the flags name and to no other.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Client, Config};
use pacer_core::model::ClusterKey;
use pacer_core::text::plain;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Question, reply};

/// With the pause between rounds, two answers this slow still fit into the life of one.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_MIB: usize = 1;
/// A kustomize variable cannot default to nothing.
const UNSET: &str = "none";

#[derive(Args, Clone, Debug)]
#[group(id = "prometheus")]
pub struct Flags {
    /// The Prometheus that answers wait-for; it may contain {namespace} and {cluster}
    #[arg(long = "prometheus-url", value_name = "URL", default_value = UNSET, value_parser = template)]
    url: String,
    /// The PEM file with the authority of that server's certificate; by default the system's
    #[arg(long = "prometheus-ca-file", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The file with a bearer token for that server
    #[arg(long = "prometheus-token-file", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Flags {
    /// `Ok` if the query is met; else why not, in words that stay the same while the cause does.
    pub(super) async fn ask(&self, question: &Question) -> Result<(), String> {
        self.ask_within(question, TIMEOUT).await
    }

    /// The same, for no plan.
    pub async fn ask_once(&self, cluster: ClusterKey, query: &str, patience: Duration) -> Result<(), String> {
        self.ask_within(
            &Question { namespace: cluster.namespace, cluster: cluster.name, query: query.to_owned() },
            patience,
        )
        .await
    }

    async fn ask_within(&self, question: &Question, patience: Duration) -> Result<(), String> {
        let asked = tokio::time::timeout(patience, self.send(question)).await;
        let sent = asked.map_err(|_| format!("Prometheus did not answer within {} s", patience.as_secs()))?;
        let (status, body) = sent.map_err(|error| plain(&format!("{error:#}")))?;
        reply::judge(status, &body)
    }

    async fn send(&self, question: &Question) -> Result<(StatusCode, Vec<u8>)> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", &question.query)
            .append_pair("timeout", &format!("{}s", TIMEOUT.as_secs()))
            .finish();
        let request = Request::post("/api/v1/query").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = self.client(question)?.send(request.body(form.into_bytes().into())?).await;
        let response = response.map_err(|error| anyhow!("cannot reach Prometheus: {}", anyhow!(error).root_cause()))?;
        let status = response.status();
        match Limited::new(response.into_body(), MAX_REPLY_MIB << 20).collect().await {
            Ok(body) => Ok((status, body.to_bytes().into())),
            Err(error) if error.is::<LengthLimitError>() => {
                bail!("the answer is larger than {MAX_REPLY_MIB} MiB; reduce it with min()")
            }
            Err(_) => bail!("the answer broke off"),
        }
    }

    /// A new client for each query, so that a rotated token or authority counts at once.
    fn client(&self, question: &Question) -> Result<Client> {
        ensure!(self.url != UNSET, "the manager has no --prometheus-url");
        let mut config = Config::new(address(&self.url, &question.namespace, &question.cluster)?);
        config.default_retry = false;
        if config.cluster_url.scheme_str() == Some("http") {
            // Or the client would insist on the system's authorities, of which an image may have none.
            config.root_cert = Some(Vec::new());
        } else if let Some(path) = given(self.ca_file.as_deref()) {
            let authorities = CertificateDer::pem_file_iter(path)
                .and_then(|pems| pems.map(|pem| Ok(pem?.to_vec())).collect::<Result<Vec<_>, _>>())
                .context("cannot read --prometheus-ca-file")?;
            ensure!(!authorities.is_empty(), "--prometheus-ca-file has no PEM certificate");
            config.root_cert = Some(authorities);
        }
        if let Some(path) = given(self.token_file.as_deref()) {
            let token = std::fs::read_to_string(path).context("cannot read --prometheus-token-file")?;
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .context("--prometheus-token-file must have one line")?;
            bearer.set_sensitive(true);
            config.headers.push((AUTHORIZATION, bearer));
        }
        Client::try_from(config).context("cannot set up TLS; give --prometheus-ca-file")
    }
}

fn given(file: Option<&Path>) -> Option<&Path> {
    file.filter(|path| *path != Path::new(UNSET))
}

fn template(text: &str) -> Result<String> {
    let text = text.trim();
    if text.is_empty() || text.eq_ignore_ascii_case(UNSET) {
        return Ok(UNSET.to_owned());
    }
    address(text, "a", "a").map(|_| text.to_owned())
}

fn address(template: &str, namespace: &str, cluster: &str) -> Result<Uri> {
    let text = template.replace("{namespace}", namespace).replace("{cluster}", cluster);
    ensure!(!text.contains(['{', '}']), "only {{namespace}} and {{cluster}} can be filled in");
    ensure!(!text.contains(['@', '?', '#']), "it must have no password, query or fragment");
    let uri = text.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let uri = uri.context("write a URL such as http://prometheus.monitoring:9090")?;
    // Whoever names a Cluster must not be able to choose the domain that gets our token.
    let names_host = template.split('/').nth(2).is_some_and(|host| host.contains("{cluster}"));
    let is_label = cluster.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    ensure!(is_label || !names_host, "this Cluster's name cannot be part of the host in --prometheus-url");
    Ok(uri)
}

#[cfg(test)]
mod tests;
