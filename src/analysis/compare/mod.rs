//! Every comparison of the analysis. [`likeness`] says whether two values are the same, and
//! [`Request::asks_for`] whether a write asked for one. The others are built on those two.

pub(super) mod changes;
pub(super) mod difference;
pub(super) mod planned;
mod request;
mod value;

pub(super) use request::{Request, Wanted};
pub use value::is_same_value;
pub(super) use value::{Likeness, is_time, likeness, plain};
