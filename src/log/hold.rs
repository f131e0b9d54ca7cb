//! Keeps a plan's exchanges in memory until the plan has said what is sensitive in them, and takes
//! that out of them and of what follows.

use std::sync::Arc;

use jiff::Timestamp;

use super::inbox::Stage;
use crate::redact::{Redacted, Sensitive, Unknown};

/// In bytes. Past this, entries lose their bodies.
const MOST_HELD: usize = 512 << 20;

/// An entry on its way to the inbox, with the time at which it was handed over.
pub(super) type Pending = (Stage, Timestamp, Redacted);

/// What a recorder does with an entry, beyond redacting it.
#[derive(Default)]
pub enum Hiding {
    #[default]
    Nothing,
    /// No body is written until the next of these says what to hide.
    UntilPlanned,
    /// There has been no plan, so anything may be sensitive.
    Bodies,
    Sensitive(Arc<Sensitive>),
    /// For an apply.
    Unknown(Box<Unknown>),
}

#[derive(Default)]
pub(super) struct Hold {
    hiding: Hiding,
    entries: Vec<Pending>,
    weight: usize,
}

impl Hold {
    /// What may be written now.
    pub fn pass(&mut self, stage: Stage, logged: Timestamp, entry: Redacted) -> Option<Redacted> {
        match &mut self.hiding {
            Hiding::Nothing => Some(entry),
            Hiding::Sensitive(sensitive) => Some(entry.without(sensitive)),
            Hiding::Unknown(unknown) => Some(unknown.hide(entry)),
            Hiding::Bodies => Some(entry.without_bodies()),
            // A write cannot wait. Its body follows with its outcome.
            Hiding::UntilPlanned if matches!(stage, Stage::Begun(_)) => {
                Some(entry.without_bodies())
            }
            Hiding::UntilPlanned => {
                self.weight += entry.weight();
                let entry = if self.weight > MOST_HELD { entry.without_bodies() } else { entry };
                self.entries.push((stage, logged, entry));
                None
            }
        }
    }

    /// Gives what has been waiting, which must [`pass`](Self::pass) again.
    pub fn switch_to(&mut self, hiding: Hiding) -> Vec<Pending> {
        std::mem::replace(self, Self { hiding, ..Self::default() }).entries
    }
}
