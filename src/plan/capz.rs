//! The log of CAPZ at `-v 4`, from before it wrote through Azure Service Operator. Each line with a
//! diff is a plan for one cluster or pool.

use std::sync::LazyLock;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp, civil, tz::TimeZone};
use regex::Regex;

use super::{Dated, attributes, go_diff};
use crate::record::{Action, Object, Planned};

pub(super) const DIFF: &str = "found a diff between the desired spec and the existing";
const CLEAN: &str = "no changes found between user-updated spec and existing spec";
const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
/// The name of the logger, which other services share their messages with; and the kind of object.
const KINDS: [(&str, &str); 2] = [
    ("managedclusters.Service.Parameters", "AzureManagedControlPlane"),
    ("agentpools.Service.Parameters", "AzureManagedMachinePool"),
];

/// A key with its text. Each of klog's formats quotes the key or not, and has `=` or `:` after it.
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[\s{,]"?(\w+)"?[=:]("(?:[^"\\]|\\.)*")"#).expect("it is valid"));
/// A date, which `kubectl logs --timestamps` adds; klog's own, which has no year; or JSON's milliseconds.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\d{4}-\d\d-\d\dT[\w:.+-]+)|I(\d\d)(\d\d) ([\d:.]+)|"ts":(\d{13})"#)
        .expect("it is valid")
});

pub(super) fn read(log: &str, now: Timestamp) -> Result<Vec<Dated>, String> {
    let mut rounds = Vec::new();
    let mut drifting = HashSet::default();
    for (line, number) in
        log.lines().zip(1..).filter(|(it, _)| it.contains(DIFF) || it.contains(CLEAN))
    {
        let Some((_, kind)) = KINDS.iter().find(|(logger, _)| line.contains(logger)) else {
            continue;
        };
        let field = |key: &str| {
            let found = FIELD.captures_iter(line).find(|it| &it[1] == key)?;
            serde_json::from_str::<String>(&found[2]).ok()
        };
        let sides = field("difference").and_then(|diff| go_diff::sides(&diff));
        let (Some(name), true) = (field("name"), sides.is_some() || line.contains(CLEAN)) else {
            // The controller may have been writing its last line.
            if log.ends_with(line) {
                break;
            }
            return Err(format!(
                "line {number}: its diff is cut off or damaged; save the log with `kubectl logs`"
            ));
        };
        let parts = [Some((*kind).to_owned()), field("namespace"), Some(name.clone())];
        let mut planned = Planned {
            address: parts.into_iter().flatten().collect::<Vec<_>>().join("/"),
            tool: "capz".into(),
            object: Some(Object { api_version: API_VERSION.into(), kind: (*kind).into(), name }),
            ..Planned::default()
        };
        match sides {
            Some([desired, existing]) => {
                planned.action = Action::Update;
                planned.attributes = attributes::in_a_diff(&existing, &desired);
                drifting.insert(planned.address.clone());
            }
            None if drifting.remove(&planned.address) => {}
            None => continue,
        }
        rounds.push(Dated::round(planned, time_of(line, now), number)?);
    }
    Ok(rounds)
}

/// With no year, it is the last such time that is not in the future. Containers keep UTC.
fn time_of(line: &str, now: Timestamp) -> Option<Timestamp> {
    let found = TIME.captures(line)?;
    let time: Timestamp = match (found.get(1), found.get(5)) {
        (Some(date), _) => date.as_str().parse().ok()?,
        (_, Some(milliseconds)) => {
            return Timestamp::from_millisecond(milliseconds.as_str().parse().ok()?).ok();
        }
        _ => {
            let latest = now + SignedDuration::from_hours(24);
            let in_year = |year: i16| {
                let time: civil::DateTime =
                    format!("{year}-{}-{}T{}", &found[2], &found[3], &found[4]).parse().ok()?;
                TimeZone::UTC.to_timestamp(time).ok().filter(|time| *time <= latest)
            };
            let year = TimeZone::UTC.to_datetime(latest).year();
            (year - 4..=year).rev().find_map(in_year)?
        }
    };
    // The write may follow within the millisecond, which is as exact as a log of traffic may be.
    Timestamp::from_millisecond(time.as_millisecond()).ok()
}
