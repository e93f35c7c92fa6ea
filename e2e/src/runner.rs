//! Runs many scenarios at once, and starts only the management clusters that the chosen ones need.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use libtest_mimic::{Arguments, Trial};
use tokio::sync::Semaphore;

use crate::stand_in::{Metal3, Provider};
use crate::wait::number_from_env;
use crate::{Management, Manager, Release, Setup, Site, block_on};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    /// A namespace in this release's shared cluster, where one manager runs.
    Shared(Release),
    /// A cluster to itself, where it starts whatever managers it wants.
    Own(Setup),
}

type Play = Box<dyn FnOnce(&Site) -> Result<()> + Send>;

pub struct Scenario {
    name: String,
    needs: Needs,
    quick: bool,
    provider: &'static dyn Provider,
    play: Play,
}

/// A scenario named `module::function`, with Metal3 hosts in the shared v1.14 cluster. Given further arguments, it
/// is named `module::function::CASE`, and the function gets the rest: `scenario!(rolls, "k3s", Dialect::K3S)`.
#[macro_export]
macro_rules! scenario {
    ($play:ident $(, $case:expr $(, $argument:expr)*)?) => {{
        let module = module_path!().split_once("::").map_or("", |(_, module)| module);
        let name = [module, stringify!($play) $(, $case)?].join("::");
        $crate::Scenario::new(name, move |site| $play(site $($(, $argument)*)?))
    }};
}

impl Scenario {
    pub fn new(name: String, play: impl FnOnce(&Site) -> Result<()> + Send + 'static) -> Self {
        Self { name, needs: Needs::Shared(Release::V1_14), quick: false, provider: &Metal3, play: Box::new(play) }
    }

    pub fn on(mut self, release: Release) -> Self {
        self.needs = Needs::Shared(release);
        self
    }

    /// For a scenario that stops the manager, gives it flags, or otherwise disturbs its neighbours.
    pub fn alone(self) -> Self {
        self.alone_with(Setup::Core(Release::V1_14))
    }

    pub fn alone_with(mut self, setup: Setup) -> Self {
        self.needs = Needs::Own(setup);
        self
    }

    /// Part of `hack/test quick`.
    pub fn quick(mut self) -> Self {
        self.quick = true;
        self
    }

    pub fn hosts(mut self, provider: &'static dyn Provider) -> Self {
        self.provider = provider;
        self
    }

    /// Its name as a DNS label.
    fn slug(&self) -> String {
        let name = self.name.replace("::", "-").replace(['_', '.'], "-");
        let tail = &name[name.len().saturating_sub(60)..];
        tail.trim_matches('-').to_lowercase()
    }

    fn play_in(self, management: &Management) -> Result<()> {
        let site = Site::new(management, &self.slug(), self.provider)?;
        let played = catch_unwind(AssertUnwindSafe(|| (self.play)(&site))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            Err(anyhow!("{}", text.unwrap_or("it panicked")))
        });
        let history = site.history();
        let file = management.folder().join(format!("{}.timeline", site.namespace()));
        let outcome = played.and_then(|()| history.keeps_strict_surge());
        // The harness prints failures only when every scenario has ended.
        let failure = outcome.as_ref().err().map(|error| format!("\n{error:#}\n")).unwrap_or_default();
        std::fs::write(file, format!("{history}{failure}"))?;
        outcome.map_err(|error| {
            management.keep_logs();
            let logs = management.folder().display();
            anyhow!("{history}\n{error:#}\nThe logs are in {logs}")
        })
    }
}

struct Clusters {
    v1_13: OnceLock<Result<(Manager, Management)>>,
    v1_14: OnceLock<Result<(Manager, Management)>>,
    namespaces: Semaphore,
    own: Semaphore,
}

impl Clusters {
    fn play(&self, scenario: Scenario) -> Result<()> {
        match scenario.needs {
            Needs::Own(setup) => {
                let _turn = block_on(self.own.acquire())?;
                let management = Management::start(&scenario.slug(), setup)?;
                scenario.play_in(&management)
            }
            Needs::Shared(release) => {
                let _turn = block_on(self.namespaces.acquire())?;
                scenario.play_in(self.shared(release)?)
            }
        }
    }

    fn shared(&self, release: Release) -> Result<&Management> {
        let (name, cell) = match release {
            Release::V1_13 => ("shared-v1.13", &self.v1_13),
            Release::V1_14 => ("shared-v1.14", &self.v1_14),
        };
        let started = cell.get_or_init(|| {
            let management = Management::start(name, Setup::Core(release))?;
            // Every scenario then shows that the backstop denies nothing that the webhook has admitted.
            management.enter_in_inventory()?;
            let manager = management.start_manager(&[]).inspect_err(|_| management.keep_logs())?;
            Ok((manager, management))
        });
        let (_, management) = started.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        Ok(management)
    }
}

/// The `main` of a test binary, with the arguments of `cargo test`.
pub fn run(mut scenarios: Vec<Scenario>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    if std::env::var_os("E2E_QUICK").is_some() {
        scenarios.retain(|scenario| scenario.quick);
    }
    // Each scenario has a thread, and mostly waits; the semaphores bound the load.
    arguments.test_threads.get_or_insert(scenarios.len());
    let clusters = Arc::new(Clusters {
        v1_13: OnceLock::new(),
        v1_14: OnceLock::new(),
        namespaces: Semaphore::new(number_from_env("E2E_NAMESPACES", 12)),
        own: Semaphore::new(number_from_env("E2E_CLUSTERS", 3)),
    });
    // The slowest go first.
    scenarios.sort_by_key(|scenario| scenario.needs != Needs::Own(Setup::Kubeadm));
    let trial = |scenario: Scenario| {
        let clusters = clusters.clone();
        Trial::test(scenario.name.clone(), move || clusters.play(scenario).map_err(|error| format!("{error:#}").into()))
    };
    let trials = scenarios.into_iter().map(trial).collect();
    libtest_mimic::run(&arguments, trials).exit_code()
}
