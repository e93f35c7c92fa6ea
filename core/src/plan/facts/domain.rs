//! The failure domain in which a Machine stands.

use crate::model::{Cluster, Host, Machine, Pool};
use crate::names::DOMAIN;
use crate::settings::{DomainKey, Mistake, Place};
use crate::text::some_of;

/// `None` if neither it nor its host says.
pub fn of<'a>(key: &DomainKey, machine: &'a Machine, host: Option<&'a Host>) -> Option<&'a str> {
    let named = |name: Option<&'a String>| name.map(String::as_str).filter(|name| !name.is_empty());
    match key {
        DomainKey::FailureDomain => named(machine.failure_domain.as_ref()),
        DomainKey::Label(key) => named(host.and_then(|host| host.labels.get(key))).or(named(machine.labels.get(key))),
    }
}

/// Names the pool's servers whose domain cannot be read.
pub fn mistake(key: &DomainKey, cluster: &Cluster, pool: &Pool, hosts: &[Host]) -> Option<Mistake> {
    let served =
        cluster.states(pool).filter(|(_, machine, state)| machine.is_live() && machine.may_have_served(*state));
    let unplaced =
        served.map(|(_, machine, _)| machine).filter(|machine| of(key, machine, machine.host(hosts)).is_none());
    let names = some_of(unplaced.map(|machine| match (key, machine.host(hosts)) {
        (DomainKey::Label(_), Some(host)) => format!("host {} (Machine {})", host.name, machine.name),
        _ => format!("Machine {}", machine.name),
    }));
    let (place, object, value) = match pool.annotations.get(DOMAIN) {
        _ if names.is_empty() => return None,
        Some(value) => (Place::Pool, &pool.name, value),
        None => (Place::Cluster, &cluster.name, cluster.annotations.get(DOMAIN)?),
    };
    let what = if *key == DomainKey::FailureDomain { "spec.failureDomain" } else { "such label" };
    let fault = format!("cannot be applied: there is no {what} on {names}");
    Some(Mistake { place, object: object.clone(), key: DOMAIN.into(), value: value.as_str().into(), fault })
}
