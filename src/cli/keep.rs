//! `keep`: leaves one server alone while the rest of its pool rolls.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use jiff::Timestamp;
use pacer_core::model::{Cluster, Host, Machine, Pool, Site};
use pacer_core::names::{CONTROL_PLANE, ENABLED, KEEP};
use pacer_core::settings::{Place, Settings, parse_duration, parse_end};
use pacer_core::text::{plain, some_of, time};

use super::connection::{self, Connection};
use super::hold::warn_if_too_late;
use super::output::Output;
use super::sight::Sight;
use super::target::{self, Change, Target};
use crate::capi::{inventory, kind};

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer keep machine/db-7f9c4-x2k8p -n prod
  capi-pacer keep host/rack2-07 -n prod --until \"2027-01-08 Europe/Paris\"
  capi-pacer keep host/rack2-07 -n prod --let-go")]
pub struct Keep {
    /// machine/NAME, or host/NAME for whichever Machine is on that host
    #[arg(value_name = "SERVER")]
    server: String,
    /// A date with a zone and perhaps a time, or a duration from now; by default for good
    #[arg(long, value_name = "TIME", value_parser = end)]
    until: Option<Timestamp>,
    /// Stop keeping it
    #[arg(long, conflicts_with = "until")]
    let_go: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

/// A Machine, a host, or one on the other.
struct Server<'a> {
    /// Which of the two was named.
    place: Place,
    name: String,
    /// A control plane's Machine has no pool.
    worker: Option<(&'a Cluster, Option<&'a Pool>, &'a Machine)>,
    host: Option<&'a Host>,
}

impl Keep {
    pub async fn run(self) -> Result<()> {
        let connection = self.connection.connect().await?;
        let sight = Sight::read(&connection).await?;
        let server = Server::find(&sight.site, &self.server, &connection.place())?;
        let (change, sentence) =
            if self.let_go { server.let_go(&connection).await? } else { server.keep(&connection, self.until).await? };
        self.output.print(&change, || sentence)
    }
}

impl<'a> Server<'a> {
    fn find(site: &'a Site, typed: &str, searched: &str) -> Result<Self> {
        let mut workers = site.clusters.iter().flat_map(|cluster| {
            let of_plane =
                cluster.control_plane.iter().flat_map(|plane| &plane.machines).map(|machine| (None, machine));
            let of_pools =
                cluster.pools.iter().flat_map(|pool| pool.machines().map(move |machine| (Some(pool), machine)));
            of_plane.chain(of_pools).map(move |(pool, machine)| (cluster, pool, machine))
        });
        match target::parse(typed)? {
            (place @ Place::Machine, _) => {
                let target = Target::find(site, typed, searched)?;
                let worker =
                    workers.find(|(cluster, _, m)| std::ptr::eq(*cluster, target.cluster) && m.name == target.name);
                let host = worker.and_then(|(.., machine)| machine.host(&site.hosts));
                Ok(Self { place, name: target.to_string(), worker, host })
            }
            (place @ Place::Host, name) => {
                let found: Vec<_> = site.hosts.iter().enumerate().filter(|(_, host)| host.name == name).collect();
                let [(index, host)] = found[..] else {
                    ensure!(!found.is_empty(), "no host is named {name} in {searched}, or you may not read it");
                    let namespaces = some_of(found.iter().map(|(_, host)| &host.namespace));
                    bail!("there is a host {name} in the namespaces {namespaces}: name its Machine instead");
                };
                let worker = workers.find(|(.., machine)| machine.host == Some(index));
                Ok(Self { place, name: format!("host {}/{name}", host.namespace), worker, host: Some(host) })
            }
            _ => bail!("\"{}\" is not machine/NAME or host/NAME; hold stops a whole pool", plain(typed)),
        }
    }

    /// Whoever is told "kept" will walk away, so a `keep` that protects nothing is refused.
    async fn keep(&self, connection: &Connection, until: Option<Timestamp>) -> Result<(Change, String)> {
        let name = &self.name;
        let (cluster, pool, machine) = self.worker.with_context(|| format!("{name} has no Machine to keep"))?;
        let (is_paced, owner, setting, effect) = match pool {
            Some(pool) => (
                pool.is_enabled(),
                format!("pool {}", pool.name),
                format!("{ENABLED}=true"),
                "it is neither rebuilt nor remediated",
            ),
            None => (
                cluster.paced_control_plane().is_some(),
                format!("Cluster {}", cluster.name),
                format!("{CONTROL_PLANE}=paced"),
                "its whole control plane is held, but still heals",
            ),
        };
        ensure!(is_paced, "keeping {name} would protect nothing: {owner} lacks {setting}");
        ensure!(machine.is_live(), "Machine {} is being deleted, which cannot be taken back", machine.name);
        ensure!(
            self.place == Place::Machine || !machine.annotations.contains_key(KEEP),
            "Machine {0} has a {KEEP} of its own, which counts before its host's: name machine/{0} instead",
            machine.name
        );
        let until = until.map(|until| format!("until {}", time(until)));
        let change = self.annotate(connection, Some(until.as_deref().unwrap_or("forever"))).await?;
        if let Some(why) = cluster.not_enforced() {
            bail!("the keep is written, but {owner} is NotEnforced. {why}");
        }
        warn_if_too_late(machine);
        let argument = match self.host.filter(|_| self.place == Place::Host) {
            Some(host) => format!("host/{}", host.name),
            None => format!("machine/{}", machine.name),
        };
        let let_go = connection.invocation.command(&["keep", &argument, "--let-go"], &cluster.namespace);
        let how_long = until.as_deref().unwrap_or("for good");
        let sentence = format!("{name} is kept {how_long}: {effect}.\nTo let it go, run:\n  {let_go}");
        Ok((change, sentence))
    }

    async fn let_go(&self, connection: &Connection) -> Result<(Change, String)> {
        let name = &self.name;
        let keeping_host =
            self.host.filter(|host| Settings::of_host(host).keep.is_some_and(|end| end > Timestamp::now()));
        let keeping_machine = self.worker.filter(|(.., machine)| Settings::of_server(machine, None).keep.is_some());
        let (value, sentence) = match (self.place, keeping_host, keeping_machine) {
            (Place::Machine, Some(host), _) => {
                (Some("none"), format!("{name} is let go. Host {} will keep its next Machine.", plain(&host.name)))
            }
            (Place::Host, _, Some((.., machine))) => {
                (None, format!("{name} is let go, but Machine {} has a {KEEP} of its own.", machine.name))
            }
            _ => (None, format!("{name} is let go.")),
        };
        Ok((self.annotate(connection, value).await?, sentence))
    }

    async fn annotate(&self, connection: &Connection, value: Option<&str>) -> Result<Change> {
        let (resource, namespace, name) = match (self.place, self.worker, self.host) {
            (Place::Host, _, Some(host)) => (inventory::host_resource(host.provider), &host.namespace, &host.name),
            (_, Some((cluster, _, machine)), _) => (Some(kind::MACHINE.resource()), &cluster.namespace, &machine.name),
            _ => bail!("{} is neither a Machine nor a host", self.name),
        };
        let changes = [(KEEP.to_owned(), value.map(str::to_owned))];
        target::annotate(connection, &resource.context("its provider is unknown")?, namespace, name, &changes).await
    }
}

fn end(text: &str) -> Result<Timestamp, String> {
    let (text, now) = (text.trim(), Timestamp::now());
    let end = match parse_duration(text) {
        Ok(duration) => now.checked_add(duration).map_err(|error| error.to_string()),
        Err(_) => parse_end(text),
    };
    let end = end.and_then(|end| if end > now { Ok(end) } else { Err("it has passed".to_owned()) });
    end.map_err(|cause| {
        let forms = "write a time such as \"2027-01-08 Europe/Paris\", \"2027-01-08 18:00 UTC\" or 3d";
        if cause.is_empty() { forms.to_owned() } else { format!("{cause}; {forms}") }
    })
}
