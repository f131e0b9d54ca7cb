//! Reads a client's own diff: what `terraform show -json` prints, or the log of Crossplane or CAPZ.

use std::io::Read;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use super::edit::Configuration;
use super::terraform::Application;
use super::{capz, crossplane, terraform};
use crate::import::{ImportError, Input, SNIFFED, decoded, first_keys, refuse_compressed};
use crate::record::{Entry, Plan, Planned};
use crate::redact::{SecretKey, Sensitive};

/// A plan of 5,000 clusters takes about 100 MiB.
const MOST_BYTES: u64 = 512 << 20;
/// A controller logs its diff just after its reads, but the time may be cut to whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// A plan, and where it belongs in a log. Its text is still in clear, unless it was marked sensitive.
pub struct Dated {
    pub plan: Plan,
    /// Its client's writes from then on came after it.
    writes_from: Timestamp,
    /// Its reads were over by then.
    over_by: Timestamp,
}

impl Dated {
    /// `slack` is how late a write that came before the plan may seem to be, and `longest` how long
    /// its reads may take. With no time, it comes after all of the log.
    pub(super) fn new(plan: Plan, slack: SignedDuration, longest: SignedDuration) -> Self {
        let after = |span| plan.started.and_then(|at| at.checked_add(span).ok());
        let [writes_from, over_by] = [slack, longest].map(|it| after(it).unwrap_or(Timestamp::MAX));
        Self { plan, writes_from, over_by }
    }

    /// What a controller says of one object, on this line of its log.
    pub(super) fn round(
        planned: Planned,
        started: Option<Timestamp>,
        line: usize,
    ) -> Result<Self, String> {
        started.ok_or_else(|| {
            format!("line {line}: it has no time; save the log with `kubectl logs --timestamps`")
        })?;
        let plan = Plan { started, partial: true, resources: vec![planned], ..Plan::default() };
        Ok(Self::new(plan, SignedDuration::ZERO, ROUNDING))
    }

    /// Whether the plan had been made when this exchange began.
    pub fn precedes(&self, entry: &Entry) -> bool {
        let is_own = || {
            let tool = entry.writer.as_ref().map(|writer| &writer.tool);
            self.plan.resources.iter().any(|resource| Some(&resource.tool) == tool)
        };
        entry.time >= self.over_by || entry.time >= self.writes_from && entry.is_write() && is_own()
    }
}

pub struct PlanFile {
    /// Oldest first: one from Terraform, or one for each round of a controller.
    pub plans: Vec<Dated>,
    pub sensitive: Sensitive,
    /// The state has resources, and the plan says nothing of any, as after `-refresh-only`.
    pub compares_nothing: bool,
    pub application: Application,
    pub configuration: Configuration,
}

/// `roots` are the folders in which the configuration may be. `applied` is of the plan that was
/// applied just before this one was made, if there is one. `now` gives a log its year.
pub fn read(
    Input { name, reader }: Input,
    roots: &[PathBuf],
    key: &SecretKey,
    applied: Option<&Application>,
    now: Timestamp,
) -> Result<PlanFile, ImportError> {
    let error = |problem: String| ImportError { file: name.clone(), problem };
    let mut bytes = Vec::new();
    let read = decoded(reader).take(MOST_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|cause| error(cause.to_string()))? as u64 > MOST_BYTES {
        let limit = MOST_BYTES >> 20;
        return Err(error(format!(
            "it is longer than the limit of {limit} MiB; use -target, or a shorter log"
        )));
    }
    if bytes.starts_with(b"PK") {
        return Err(error(
            "this is a binary plan; give armtap what `terraform show -json` prints for it".into(),
        ));
    }
    refuse_compressed(&bytes).map_err(error)?;
    let keys = first_keys(&bytes[..bytes.len().min(SNIFFED as usize)]);
    if keys.iter().any(|key| terraform::KEYS.contains(&key.as_str())) {
        return terraform::read(&bytes, roots, key, applied).map_err(error);
    }
    if keys.iter().any(|key| key == "@level") {
        return Err(error(format!(
            "this is Terraform's log, which has no values; {}",
            terraform::REMEDY
        )));
    }
    let log = String::from_utf8_lossy(&bytes);
    let rounds =
        if log.contains(capz::DIFF) { capz::read(&log, now) } else { crossplane::read(&log, key) };
    let mut rounds = rounds.map_err(error)?;
    rounds.sort_by_key(|round| round.plan.started);
    let unknown = || {
        if let Some(problem) = terraform::text_in_front(&bytes) {
            return error(problem);
        }
        error(format!(
            "this is neither a plan in JSON nor a controller's log with a diff in it. Start a Crossplane \
             provider with --debug, or CAPZ with -v=4; for Terraform, {}",
            terraform::REMEDY
        ))
    };
    Ok(PlanFile {
        plans: Some(rounds).filter(|it| !it.is_empty()).ok_or_else(unknown)?,
        application: Application::default(),
        configuration: Configuration::default(),
        sensitive: Sensitive::new(key.clone()),
        compares_nothing: false,
    })
}
