//! What a client says that it wants to change: reading that, finding it in the configuration, and
//! finding it on the wire. `record` has the form in which the log keeps it, and the rule
//! `perpetual-diff` judges it.

pub mod arguments;
mod attributes;
mod change;
mod crossplane;
pub mod edit;
pub mod identity;
pub mod join;
mod origins;
mod read;
mod schema;
mod sensitive;
mod sources;
mod terraform;

pub use read::{Dated, PlanFile, read};
pub use schema::is_set;
pub use terraform::Application;
