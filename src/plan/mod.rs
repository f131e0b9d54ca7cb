//! What a client says that it wants to change: reading that, and finding and editing it in the
//! configuration. `record` has the form in which the log keeps it, and the rule `perpetual-diff`
//! judges it.

pub mod arguments;
mod attributes;
mod capz;
mod change;
mod crossplane;
pub mod edit;
mod go_diff;
pub mod identity;
mod origins;
mod read;
mod schema;
mod sensitive;
mod sources;
mod terraform;

pub use read::{Dated, PlanFile, read};
pub use schema::is_set;
pub use terraform::Application;
