//! Which hosts a forecast counts, which Machines hold them, and those that are removed from under one.

use std::collections::{BTreeMap, BTreeSet};

use pacer_core::model::{Claim, Cluster, Host, HostFault, Machine, Pool, Site, count};
use pacer_core::text::some_of;

use super::change::Changed;
use super::document::{Fate, Findings};
use crate::capi::host_kinds;
use crate::manifests::Id;

/// Drops each claim on an inventory of which the files have no host, so that it is always met.
pub fn assume_enough(site: &mut Site) -> Option<String> {
    let Site { clusters, hosts, .. } = site;
    let mut lacking = BTreeSet::new();
    for Cluster { name, control_plane, pools, .. } in clusters {
        let sets = pools.iter_mut().flat_map(|pool| &mut pool.sets).map(|set| &mut set.template.claim);
        for claim in sets.chain(control_plane.iter_mut().map(|plane| &mut plane.claim)) {
            let dropped = claim.take_if(|claim| !hosts.iter().any(|host| claim.sees(host)));
            lacking.extend(dropped.map(|_| name.clone()));
        }
    }
    let whose = if hosts.is_empty() { String::new() } else { format!(" for {}", some_of(&lacking)) };
    (hosts.is_empty() || !lacking.is_empty())
        .then(|| format!("The files have no hosts{whose}, so there are taken to be enough."))
}

/// Seats each Machine that is up on a host, where the files have hosts but do not say who holds them.
pub fn assume_seats(site: &mut Site, changed: &Changed) -> Option<String> {
    let Site { clusters, hosts, .. } = site;
    let mut taken: BTreeSet<_> = clusters.iter().flat_map(Cluster::machines).filter_map(|m| m.host).collect();
    let mut groups = BTreeMap::<_, Vec<&mut Machine>>::new();
    for cluster in clusters {
        let plane = cluster.control_plane.iter_mut().map(|plane| (&plane.claim, &mut plane.machines));
        let sets = cluster.pools.iter_mut().flat_map(|pool| &mut pool.sets);
        let all = plane.chain(sets.map(|set| (&set.template.claim, &mut set.machines)));
        for (claim, machines) in all.filter_map(|(claim, machines)| Some((claim.as_ref()?, machines))) {
            let unseated = machines.iter_mut().filter(|machine| machine.provisioned && machine.host.is_none());
            groups.entry(Claim { owner: String::new(), ..claim.clone() }).or_default().extend(unseated);
        }
    }
    let unseated = groups.into_iter().filter(|(_, machines)| !machines.is_empty());
    let mut groups: Vec<_> = unseated.map(|(claim, machines)| (seats(&claim, hosts, changed), machines)).collect();
    // The choosy go first.
    groups.sort_by_key(|(seats, _)| seats.len());
    let mut seated = false;
    for (seats, machines) in groups {
        let free: Vec<_> = seats.into_iter().filter(|seat| !taken.contains(seat)).collect();
        for (machine, seat) in machines.into_iter().zip(free) {
            (machine.host, hosts[seat].in_use, hosts[seat].busy) = (Some(seat), true, true);
            // No Machine could run on it without these, so the files have only left them out.
            hosts[seat].fault.take_if(|fault| matches!(fault, HostFault::NoDiskHints | HostFault::NoDhcpAddress));
            seated |= taken.insert(seat);
        }
    }
    seated.then(|| "The files do not say which Machine has which host, so each is given one that fits.".to_owned())
}

/// The hosts that a Machine of this claim may hold: first those that stay, and last those that are added.
fn seats(claim: &Claim, hosts: &[Host], changed: &Changed) -> Vec<usize> {
    let tells_use = hosts.iter().any(|host| host.in_use && claim.sees(host));
    let fits = |host: &Host| host.in_use == tells_use && claim.sees(host) && claim.selector.matches(&host.labels);
    let mut seats: Vec<_> = (0..hosts.len()).filter(|&seat| fits(&hosts[seat])).collect();
    seats.sort_by_cached_key(|&seat| std::cmp::Reverse(id_of(&hosts[seat], changed).map(|id| changed.fate(&id))));
    seats
}

/// Deleting a host wipes it, past every gate. That is meant only if its Machine is to go too.
pub fn check_removed(site: &Site, changed: &Changed, findings: &mut Findings) {
    let mut staying = Vec::new();
    for cluster in &site.clusters {
        let planes = cluster.control_plane.iter();
        let planes = planes.filter(|plane| plane.replicas.is_none_or(|replicas| replicas >= count(&plane.machines)));
        let pools = cluster.pools.iter().filter(|pool| pool.replicas >= count(pool.machines()));
        staying.extend(planes.flat_map(|plane| &plane.machines).chain(pools.flat_map(Pool::machines)));
    }
    let (held, mut unknown) = (staying.iter().filter_map(|machine| machine.host).collect::<BTreeSet<_>>(), Vec::new());
    for (position, host) in site.hosts.iter().enumerate() {
        let Some(id) = id_of(host, changed).filter(|id| changed.fate(id) == Fate::Removed) else { continue };
        if held.contains(&position) {
            findings.fail("HostInUse", &id, "It is removed while a Machine runs on it, which wipes it with no drain.");
        } else if changed.before.get(&id).is_some_and(|host| !crate::manifests::is_saved(host)) {
            unknown.push(&host.name);
        }
    }
    if !unknown.is_empty() {
        findings.notes.push(format!("{} is taken to be free when it is removed. Check that first.", some_of(unknown)));
    }
}

fn id_of(host: &Host, changed: &Changed) -> Option<Id> {
    host_kinds().map(|kind| Id::new(&kind, &host.namespace, &host.name)).find(|id| changed.after.contains(id))
}
