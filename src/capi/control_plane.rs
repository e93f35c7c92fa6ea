//! A Cluster with its control plane and no pool, read live, for the webhook.

use anyhow::{Context, Result};
use kube::api::ListParams;
use kube::{Api, Client};
use pacer_core::admission::control_plane;
use pacer_core::model::{Cluster, ClusterKey, ControlPlane};

use super::call::call;
use super::{Cache, Object, kind, views};
use crate::scope::Scope;

/// Whatever does not exist is left out, so that nothing is then paced.
pub async fn read(client: &Client, cache: &Cache, scope: &Scope, key: &ClusterKey) -> Result<Cluster> {
    let api = |resource| Api::<Object>::namespaced_with(client.clone(), &key.namespace, &resource);
    let Some(object) = call(api(kind::CLUSTER.resource()).get_opt(&key.name)).await? else {
        return Ok(Cluster::default());
    };
    let views::cluster::View { cluster, control_plane, of_control_plane, .. } = views::cluster::read(&object)?;
    let Some(reference) = control_plane.filter(|_| cluster.wants_control_plane_paced()) else { return Ok(cluster) };

    let planes = api(cache.read(|store| store.resource(&reference.kind)).map_err(anyhow::Error::msg)?);
    let labels = format!("{}={},{}", kind::CLUSTER_LABEL, key.name, kind::CONTROL_PLANE_LABEL);
    let (machines, own) = (api(kind::MACHINE.resource()), ListParams::default().labels(&labels));
    let (plane, machines) = tokio::try_join!(call(planes.get_opt(&reference.name)), call(machines.list(&own)))?;
    let Some(plane) = plane else { return Ok(cluster) };
    let machines = machines.iter().map(|machine| views::machine::read(machine).map(|view| view.machine));
    let plane = ControlPlane {
        machines: machines.collect::<Result<_, _>>().context("a Machine cannot be decoded")?,
        ..views::control_plane::read(&reference.kind, &plane)?.plane
    };
    Ok(Cluster { control_plane: Some(of_control_plane.onto(plane, &key.namespace, scope)), ..cluster })
}

/// See [`control_plane::needs_us`].
pub fn needs_us(machine: &Object) -> bool {
    views::machine::read(machine).is_ok_and(|view| control_plane::needs_us(&view.machine))
}
