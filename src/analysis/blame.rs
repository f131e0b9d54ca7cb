//! Turns a resource's marks into the history of each field.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::history::Mark;
use crate::arm::Writer;

/// The latest changes that are listed for a field.
const MOST_CHANGES: usize = 20;

/// As JSON, it is the list of its fields.
#[derive(Serialize)]
pub struct Blame {
    pub fields: Vec<FieldHistory>,
    /// How many of the oldest writes there was no room for.
    pub left_out_writes: usize,
    /// How many changes of the other writes there was no room for.
    pub left_out_changes: usize,
}

#[derive(Serialize)]
pub struct FieldHistory {
    pub path: String,
    /// How often the field has been set.
    pub count: usize,
    /// Latest first.
    pub changes: Vec<Setting>,
}

#[derive(Serialize)]
pub struct Setting {
    pub seq: u64,
    pub time: Timestamp,
    /// Null for a change that was made outside the proxy.
    pub writer: Option<Writer>,
    /// Left out if the field was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

/// Every field that was set or changed, in the order of their paths.
pub fn blame(marks: &[Arc<Mark>]) -> Blame {
    let mut fields = BTreeMap::new();
    for (mark, change) in
        marks.iter().rev().flat_map(|mark| mark.changes.iter().map(move |change| (mark, change)))
    {
        let path = change.path.to_string();
        let field = fields.entry(path.to_lowercase()).or_insert(FieldHistory {
            path,
            count: 0,
            changes: Vec::new(),
        });
        field.count += 1;
        if field.changes.len() < MOST_CHANGES {
            field.changes.push(Setting {
                seq: mark.seq,
                time: mark.time,
                writer: mark.writer.clone(),
                value: change.to.clone(),
            });
        }
    }
    Blame {
        fields: fields.into_values().collect(),
        left_out_writes: marks.first().map_or(0, |oldest| oldest.earlier),
        left_out_changes: marks.iter().map(|mark| mark.more_changes).sum(),
    }
}
