//! Keeps a plan's exchanges in memory until the plan has said what is sensitive in them.

use std::sync::Arc;

use jiff::Timestamp;

use super::inbox::Stage;
use crate::redact::{Redacted, Sensitive};

/// In bytes. Past this, entries lose their bodies.
const MOST_HELD: usize = 512 << 20;

/// An entry on its way to the inbox, with the time at which it was handed over.
pub(super) type Pending = (Stage, Timestamp, Redacted);

pub(super) enum Hold {
    /// There is no plan to wait for.
    Off,
    Waiting {
        entries: Vec<Pending>,
        weight: usize,
    },
    /// With `None` there has been no plan, so anything may be sensitive.
    Over(Option<Arc<Sensitive>>),
}

impl Hold {
    /// What may be written now.
    pub fn pass(&mut self, stage: Stage, logged: Timestamp, entry: Redacted) -> Option<Redacted> {
        match self {
            Self::Off => Some(entry),
            Self::Over(Some(sensitive)) => Some(entry.without(sensitive)),
            Self::Over(None) => Some(entry.without_bodies()),
            // A write cannot wait. Its body follows with its outcome.
            Self::Waiting { .. } if matches!(stage, Stage::Begun(_)) => {
                Some(entry.without_bodies())
            }
            Self::Waiting { entries, weight } => {
                *weight += entry.weight();
                let entry = if *weight > MOST_HELD { entry.without_bodies() } else { entry };
                entries.push((stage, logged, entry));
                None
            }
        }
    }

    /// Gives what has been waiting, which must [`pass`](Self::pass) again.
    pub fn release(&mut self, sensitive: Option<Arc<Sensitive>>) -> Vec<Pending> {
        match std::mem::replace(self, Self::Over(sensitive)) {
            Self::Waiting { entries, .. } => entries,
            Self::Off | Self::Over(_) => Vec::new(),
        }
    }
}
