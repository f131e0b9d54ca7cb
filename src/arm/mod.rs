//! What armtap knows about Azure Resource Manager: hosts, ids, operations, errors and clients.

pub mod client;
mod error;
mod facts;
pub mod host;
mod id;
pub mod operation;
mod profile;
mod url;
mod writer;

pub use client::{Client, Release};
pub use error::ArmError;
pub use id::{ResourceId, ResourceQuery};
pub use profile::{Profile, is_bookkeeping};
pub use url::{Url, unescaped};
pub use writer::{Writer, WriterNames};
