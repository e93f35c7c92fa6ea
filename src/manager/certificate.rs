//! The webhook's certificate, reloaded when its files change.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use tracing::{info, warn};

use super::serve;

/// The kubelet swaps a symlink above the files, which a watch on them would miss; so we look.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Certificate {
    folder: PathBuf,
    seen: Pair,
    config: RustlsConfig,
}

#[derive(Clone, Default, PartialEq)]
struct Pair {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Certificate {
    /// Loads `tls.crt` and `tls.key` from the folder.
    pub async fn load(folder: &Path) -> anyhow::Result<Self> {
        let seen = Pair::read(folder).await?;
        let config = seen.clone().config().await.with_context(|| {
            format!("cannot load the webhook's certificate, tls.crt and tls.key, from {}", folder.display())
        })?;
        Ok(Self { folder: folder.to_owned(), seen, config })
    }

    /// A handle on which each new connection gets the latest pair. Open ones are left alone.
    pub fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub async fn keep_current(mut self) -> anyhow::Result<()> {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            match self.reload().await {
                Ok(false) => {}
                Ok(true) => info!("reloaded the webhook's certificate"),
                Err(error) => warn!(%error, "the new certificate does not load; serving the old one"),
            }
        }
    }

    /// A pair that is half written or mismatched is refused once, and tried again when it changes.
    async fn reload(&mut self) -> std::io::Result<bool> {
        let pair = Pair::read(&self.folder).await.unwrap_or_default();
        if pair == self.seen {
            return Ok(false);
        }
        self.seen = pair.clone();
        self.config.reload_from_config(pair.config().await?.get_inner());
        Ok(true)
    }
}

impl Pair {
    async fn config(self) -> std::io::Result<RustlsConfig> {
        Ok(serve::offer_http1(&RustlsConfig::from_pem(self.chain, self.key).await?))
    }

    async fn read(folder: &Path) -> anyhow::Result<Self> {
        let read = async |name| {
            let path = folder.join(name);
            tokio::fs::read(&path)
                .await
                .with_context(|| format!("cannot read the webhook's certificate: {}", path.display()))
        };
        Ok(Self { chain: read("tls.crt").await?, key: read("tls.key").await? })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;

    use super::*;

    #[tokio::test]
    async fn the_old_pair_is_served_until_both_new_files_are_there() {
        let folder = tempfile::tempdir().unwrap();
        let (chain, key) = (folder.path().join("tls.crt"), folder.path().join("tls.key"));
        let issue = || rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let (old, new) = (issue(), issue());
        fs::write(&chain, old.cert.pem()).unwrap();
        fs::write(&key, old.signing_key.serialize_pem()).unwrap();
        let mut certificate = Certificate::load(folder.path()).await.unwrap();
        let (config, first) = (certificate.config(), certificate.config().get_inner());
        assert!(!certificate.reload().await.unwrap());

        fs::remove_file(&chain).unwrap();
        assert!(certificate.reload().await.is_err());
        fs::write(&chain, new.cert.pem()).unwrap();
        assert!(certificate.reload().await.is_err(), "the old key does not fit");
        assert!(Arc::ptr_eq(&first, &config.get_inner()));

        fs::write(&key, new.signing_key.serialize_pem()).unwrap();
        assert!(certificate.reload().await.unwrap());
        assert!(!Arc::ptr_eq(&first, &config.get_inner()));
    }
}
