//! The order in which a pool's servers go. The schedule offers them so, and `status` and `plan` show it.

use jiff::Timestamp;

use super::facts::{MachineFacts, Protection};
use super::planned::{Planned, PoolIndex};

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position<'a> {
    /// Someone else has marked it `delete-machine`.
    Marked,
    Condemned,
    NeverServed,
    NotYetAvailable,
    /// Domains go by name, so all pools agree, and one that was begun is finished before the next.
    Ranked {
        rank: i32,
        health: Health,
        is_elsewhere: bool,
        domain: Option<&'a str>,
    },
    Protected(Protection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// The longest down first: the latest may only be rebooting.
    Down(Timestamp),
    Serving,
    /// Its host has a fault, so its replacement needs another.
    LosesHost,
}

/// How a pool's Machines are placed, while the domains that are out stay so.
pub fn of<'a>(planned: &Planned<'a>, pool: PoolIndex) -> impl Fn(&MachineFacts<'a>) -> Position<'a> {
    let out: Vec<_> = planned.domains_out(pool).map(|(_, domain, _)| domain).collect();
    move |machine| match machine.protection {
        _ if machine.is_marked() => Position::Marked,
        Some(protection) => Position::Protected(protection),
        None if machine.is_remediable() => Position::Condemned,
        None if !machine.may_have_served() => Position::NeverServed,
        None if machine.state.is_coming() => Position::NotYetAvailable,
        None => Position::Ranked {
            rank: machine.rank,
            health: match machine.down_since() {
                Some(since) => Health::Down(since),
                None if machine.loses_host => Health::LosesHost,
                None => Health::Serving,
            },
            is_elsewhere: machine.domain.is_none_or(|domain| !out.contains(&domain)),
            domain: machine.domain,
        },
    }
}
