//! Every comparison of the analysis.

pub(super) mod changes;
pub(super) mod difference;
pub(super) mod planned;
