//! Writes straight to the API server's etcd, which fills it in seconds where its own API takes many minutes.

use anyhow::Result;
use e2e::{Api, Kind, Management, Value, json};
use k8s_openapi::ByteString;

pub struct Etcd(Api);

impl Etcd {
    pub fn of(management: &Management) -> Result<Self> {
        management.etcd().map(Self)
    }

    /// Stores each object, given with its kind as JSON.
    pub fn put<'a>(&self, objects: impl Iterator<Item = (Kind, &'a str, String, String)>) -> Result<()> {
        let put = |(kind, namespace, name, object): (_, _, String, String)| {
            let key = ByteString(format!("{}{name}", folder(kind, namespace)).into());
            json!({"requestPut": {"key": key, "value": ByteString(object.into())}})
        };
        self.commit(&objects.map(put).collect::<Vec<_>>())
    }

    /// Deletes the objects of these kinds whose names start with `prefix`.
    pub fn delete(&self, kinds: &[Kind], namespace: &str, prefix: &str) -> Result<()> {
        let delete = |kind: &Kind| {
            let first = format!("{}{prefix}", folder(*kind, namespace));
            let end = ByteString(format!("{first}~").into());
            json!({"requestDeleteRange": {"key": ByteString(first.into()), "rangeEnd": end}})
        };
        self.commit(&kinds.iter().map(delete).collect::<Vec<_>>())
    }

    fn commit(&self, operations: &[Value]) -> Result<()> {
        self.0.json("POST", "/v3/kv/txn", "application/json", &json!({"success": operations})).map(drop)
    }
}

fn folder(kind: Kind, namespace: &str) -> String {
    format!("/registry/{}/{}/{namespace}/", kind.group(), kind.plural)
}
