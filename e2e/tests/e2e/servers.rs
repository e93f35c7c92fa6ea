//! The manager's three ports, under senders that stall.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use e2e::{Manager, Result, Scenario, Setup, Site, free_port, json, scenario};
use kube::client::ConfigExt;
use rustls::{ClientConnection, StreamOwned};

const MIB: usize = 1 << 20;
/// Only a failing test waits this long. It is less than a connection may idle between requests.
const GIVE_UP: Duration = Duration::from_secs(90);

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(stalled_senders_are_closed_and_starve_nobody).alone_with(Setup::CrdsOnly)]
}

fn stalled_senders_are_closed_and_starve_nobody(site: &Site) -> Result<()> {
    let (management, metrics_port) = (site.management, free_port()?);
    let manager = management.start_manager(&[&format!("--diagnostics-address=127.0.0.1:{metrics_port}")])?;
    let mut trusting = kube::Config::new("https://localhost".parse()?);
    trusting.accept_invalid_certs = true;
    let config = Arc::new(trusting.rustls_client_config()?);
    let to_webhook = || {
        let tls = ClientConnection::new(config.clone(), "localhost".try_into()?)?;
        anyhow::Ok(StreamOwned::new(tls, connect(manager.webhook_port)?))
    };
    let mut stalled = Vec::<Box<dyn Read>>::new();
    for port in [manager.webhook_port, manager.health_port, metrics_port] {
        stalled.push(Box::new(connect(port)?));
    }
    let (mut in_headers, mut in_plain_headers) = (to_webhook()?, connect(manager.health_port)?);
    in_headers.write_all(b"POST /mutate-machineset HTTP/1.1\r\nHost: ")?;
    in_plain_headers.write_all(b"GET /healthz HTTP/1.1\r\nHost: ")?;
    stalled.extend([Box::new(in_headers) as _, Box::new(in_plain_headers) as _]);

    let (before, api_server) = (peak_bytes(&manager)?, management.https(manager.webhook_port, None)?);
    let head = format!("POST /mutate-machineset HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", 7 * MIB);
    let most_of_a_review = [head.as_bytes(), &vec![b' '; 6 * MIB]].concat();
    for number in 0..200 {
        let mut sender = to_webhook()?;
        // On a starved machine, its time can be up before it has sent that much.
        if sender.write_all(&most_of_a_review).is_ok() {
            stalled.push(Box::new(sender));
        }
        if number % 20 == 19 {
            let set = json!({"metadata": {"annotations": {"large": " ".repeat(MIB)}}, "spec": {}});
            let review = json!({"request": {"uid": "1", "object": set}});
            let answer = api_server.json("POST", "/mutate-machineset", "application/json", &review)?;
            assert_eq!(answer["response"]["allowed"], true);
        }
    }

    for (number, sender) in stalled.iter_mut().enumerate() {
        if sender.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            bail!("connection {number} is still open");
        }
    }
    let grown = (peak_bytes(&manager)? - before) / MIB;
    ensure!(grown < 128, "1,200 MiB were sent, and its memory grew by {grown} MiB");
    Ok(())
}

fn connect(port: u16) -> Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(GIVE_UP))?;
    Ok(stream)
}

fn peak_bytes(manager: &Manager) -> Result<usize> {
    let status = fs::read_to_string(format!("/proc/{}/status", manager.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the kernel gives no peak")?.trim().parse::<usize>()? << 10)
}
