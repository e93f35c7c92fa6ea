//! From Cluster API's and its providers' objects to the core's model.
//!
//! Each object is cut down to a record as it arrives, the records are kept in a [`Store`], and a
//! [`Snapshot`] joins them into a site.

mod cache;
pub mod call;
mod collection;
mod compression;
pub mod control_plane;
pub mod enforcement;
mod excerpt;
pub mod inventory;
pub mod kind;
mod links;
pub mod live;
mod name;
mod object;
pub mod page;
pub mod read;
mod record;
pub mod rollout_record;
mod snapshot;
mod store;
mod table;
mod views;
mod watch;
pub mod watches;

pub use cache::{Cache, Changes};
pub use collection::PAGE_SIZE;
pub use inventory::host_kinds;
pub use kind::Kind;
pub use name::object_name;
pub use object::Object;
pub use record::Entry;
pub use snapshot::Snapshot;
pub use store::{Listing, Store};
pub use views::cluster::{DEFER, HOLD_SEQUENCE};
