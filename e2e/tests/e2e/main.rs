//! The end-to-end suite: one module for each topic. `docs/testing.md` says how to run it and how to add to it.

mod admission;
mod bad_input;
mod budgets;
mod cleanup;
mod cli;
mod control_planes;
mod controls;
mod doubt;
mod drain;
mod edits;
mod faults;
mod forgiveness;
mod harness;
mod health_checks;
mod held;
mod hosts;
mod in_place;
mod lifecycle;
mod model;
mod monitoring;
mod outage;
mod plan;
mod plan_differential;
mod process;
mod promises;
mod release;
mod replicas;
mod runbooks;
mod servers;
mod wait_for;

fn main() -> std::process::ExitCode {
    let mut scenarios = Vec::new();
    scenarios.extend(promises::scenarios());
    scenarios.extend(doubt::scenarios());
    scenarios.extend(health_checks::scenarios());
    scenarios.extend(in_place::scenarios());
    scenarios.extend(admission::scenarios());
    scenarios.extend(release::scenarios());
    scenarios.extend(faults::scenarios());
    scenarios.extend(lifecycle::scenarios());
    scenarios.extend(process::scenarios());
    scenarios.extend(replicas::scenarios());
    scenarios.extend(servers::scenarios());
    scenarios.extend(drain::scenarios());
    scenarios.extend(cleanup::scenarios());
    scenarios.extend(bad_input::scenarios());
    scenarios.extend(cli::scenarios());
    scenarios.extend(control_planes::scenarios());
    scenarios.extend(controls::scenarios());
    scenarios.extend(edits::scenarios());
    scenarios.extend(forgiveness::scenarios());
    scenarios.extend(wait_for::scenarios());
    scenarios.extend(harness::scenarios());
    scenarios.extend(held::scenarios());
    scenarios.extend(hosts::scenarios());
    scenarios.extend(budgets::scenarios());
    scenarios.extend(monitoring::scenarios());
    scenarios.extend(model::scenarios());
    scenarios.extend(outage::scenarios());
    scenarios.extend(plan::scenarios());
    scenarios.extend(plan_differential::scenarios());
    scenarios.extend(runbooks::scenarios());
    e2e::run(scenarios)
}
