//! One certificate authority, and one serving certificate for all the servers of a management cluster.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::Api;

pub struct Pki {
    pub folder: PathBuf,
    authority: CertifiedIssuer<'static, KeyPair>,
    authority_pem: ByteString,
}

impl Pki {
    pub fn generate(parent: &Path) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "e2e");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let tokens = KeyPair::generate()?;

        let folder = parent.join("pki");
        fs::create_dir(&folder)?;
        for (name, pem) in [
            ("ca.crt", authority.pem()),
            ("ca.key", authority.key().serialize_pem()),
            ("sa.pub", tokens.public_key_pem()),
            ("sa.key", tokens.serialize_pem()),
        ] {
            fs::write(folder.join(name), pem)?;
        }
        let pki = Self { folder, authority_pem: ByteString(authority.pem().into_bytes()), authority };
        pki.issue(&pki.folder, vec!["localhost".to_owned(), "127.0.0.1".to_owned()])?;
        Ok(pki)
    }

    pub fn issue(&self, folder: &Path, names: Vec<String>) -> Result<()> {
        let key = KeyPair::generate()?;
        fs::create_dir_all(folder)?;
        fs::write(folder.join("tls.crt"), CertificateParams::new(names)?.signed_by(&key, &self.authority)?.pem())?;
        Ok(fs::write(folder.join("tls.key"), key.serialize_pem())?)
    }

    pub fn client(&self, port: u16, token: Option<&str>) -> Result<Api> {
        let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse()?);
        config.root_cert = Some(vec![self.authority.der().to_vec()]);
        config.auth_info.token = token.map(Into::into);
        Api::new(config)
    }

    pub fn kubeconfig(&self, port: u16, token: &str) -> String {
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": self.authority_pem,
        });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "e2e",
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": {"token": token}}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
        });
        kubeconfig.to_string()
    }

    /// Points each webhook of a configuration at a loopback port, in place of its Service.
    pub fn redirect_webhooks(&self, configuration: &mut Value, port: u16) {
        let webhooks = configuration.get_mut("webhooks");
        for webhook in webhooks.and_then(Value::as_array_mut).into_iter().flatten() {
            let path = webhook["clientConfig"]["service"]["path"].as_str();
            webhook["clientConfig"] = json!({
                "url": format!("https://127.0.0.1:{port}{}", path.unwrap_or_default()),
                "caBundle": self.authority_pem,
            });
        }
    }
}
