//! The streaming analyser: entries in, findings out. It serves live traffic, the log and files.
//!
//! Each module imports only from those above it in this list, and a test holds them to that.

// How much memory something takes.
mod weight;
// Whether two values are the same, how two documents differ, and what a write asks for.
mod compare;
// Which field on the wire an attribute of a plan stands for.
mod join;
// Entries in, events out.
mod timeline;
// Where each field's value came from.
mod fields;
// What the analysis concludes.
mod finding;
// Which difference is the cause, and why.
mod rank;
// The patterns that make a finding.
mod rules;
// What to do about a finding.
mod advice;
// The findings that the user does not want to see.
mod ignore;
// How much was looked at, and how much could be judged.
mod totals;
// What may be printed unasked.
mod withhold;
// Shows the rules their events, and alone handles gaps, deletion, adoption and limits.
mod engine;
// Properties of the whole.
#[cfg(test)]
mod tests;

pub use compare::changes::{FieldChange, leaves, leaves_of};
pub use compare::is_same_value;
pub use engine::{Analysis, Analyzer, Observation, Resource, keep_with_related};
pub use finding::{
    Cause, ChangeVerdict, Definition, Ending, Finding, Fix, Judgement, Reason, RuleName, Severity,
    Suspect, Turn,
};
pub use ignore::Ignore;
pub use join::JoinReason;
pub use timeline::{
    AuditEvent, Effect, Episode, Event, Method, Moment, Mount, State, in_finishing_order,
};
pub use totals::Totals;
pub use weight::{Scale, Weigh, abridge};
