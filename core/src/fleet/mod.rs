//! Plans a fleet a few Clusters at a time, so that work follows the change and not the size of the site.
//!
//! The [`Ledger`] remembers what each Cluster's last plan took of the hosts and of `--max-rebuilds`, how it
//! stands in its wave, and who waits for those. A [`Pass`] plans some Clusters against it, and says what to read again before writing.
//! The manager, the simulator and the model check differ only in their [`Source`]. The forecast has no cache, so no `Pass`.

mod leads;
mod ledger;
mod pass;
mod source;
mod waiters;
mod waves;

use std::collections::BTreeSet;

pub use self::ledger::Ledger;
pub use self::pass::{Next, Pass};
pub use self::source::{Source, cut};
use crate::model::ClusterKey;

pub type Clusters = BTreeSet<ClusterKey>;
