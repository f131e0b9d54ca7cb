//! The list of what changed.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use jiff::Timestamp;
use serde::Serialize;
use tempfile::SpooledTempFile;

use super::{AuditItem, ChangeKind, Doubts, Entries, survey};
use crate::analysis::FieldChange;
use crate::arm::{Url, Writer};
use crate::record::Filter;

/// A longer list waits in a temporary file until it can be put in order.
const MOST_IN_MEMORY: usize = 16 << 20;

/// A creation, a change, a deletion or an action.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Change<'a> {
    /// When the request was made or, if `writer` is null, when a read showed the change.
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    /// The number of that exchange.
    seq: u64,
    /// The id of the top-level resource.
    resource: &'a str,
    /// The id of the pool or other child that it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    child: Option<String>,
    /// Null only in a run's summary, for a write that is not known to have changed anything.
    kind: Option<ChangeKind>,
    /// The name of an action, such as `stop`.
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'a str>,
    /// The id of the group that it was deleted with.
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted_with: Option<&'a str>,
    method: &'a str,
    /// Null if the author is unknown.
    writer: Option<&'a Writer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    /// False if Azure accepted the request, and was not seen to carry it out.
    confirmed: bool,
    /// Paths start from `resource`. A creation has each field that it set.
    fields: &'a [FieldChange],
}

impl<'a> From<&'a AuditItem> for Change<'a> {
    fn from(item: &'a AuditItem) -> Self {
        let url = Url::split(&item.target);
        let child = url.owner().filter(|id| item.resource.contains(id) && id.tagged().is_none());
        Self {
            time: item.time,
            seq: item.seq,
            resource: item.resource.as_str(),
            child: child.map(|id| id.to_string()),
            kind: item.kind(),
            action: url.segments().next_back().filter(|_| item.method == "POST"),
            deleted_with: item.deleted_with(),
            method: &item.method,
            writer: item.writer.as_deref(),
            run: item.run_id(),
            label: item.label(),
            confirmed: item.is_confirmed,
            fields: &item.changes,
        }
    }
}

/// The changes that a filter picks, each as a text, and what may hide others.
pub struct Changes {
    texts: SpooledTempFile,
    /// Each one's time and number, and where its text lies.
    places: Vec<(Timestamp, u64, u64, usize)>,
    pub doubts: Doubts,
    /// Whether the log has anything of the resources that were asked for.
    pub is_known: bool,
}

impl Changes {
    pub fn new(
        entries: Entries,
        filter: &Filter,
        render: impl Fn(&AuditItem) -> serde_json::Result<String>,
    ) -> anyhow::Result<Self> {
        let mut texts = BufWriter::new(SpooledTempFile::new(MOST_IN_MEMORY));
        let mut places = Vec::new();
        let mut end = 0;
        let mut written = Ok(());
        let mut is_known = false;
        let mut is_marked = false;
        let entries = entries.inspect(|entry| {
            is_known = is_known
                || entry
                    .as_ref()
                    .is_ok_and(|it| it.is_exchange() && filter.has_resource(it.url().path));
        });
        let (_, doubts) = survey(entries, filter, |item| {
            // A pool may be known only from its cluster's documents.
            is_marked = true;
            if item.kind().is_some() && item.passes(filter) && written.is_ok() {
                written = render(&item).map_err(io::Error::from).and_then(|text| {
                    places.push((item.time, item.seq, end, text.len()));
                    end += text.len() as u64;
                    texts.write_all(text.as_bytes())
                });
            }
        })?;
        written?;
        places.sort_unstable();
        let texts = texts.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Self { texts, places, doubts, is_known: is_known || is_marked })
    }

    pub fn count(&self) -> u64 {
        self.places.len() as u64
    }

    /// Oldest first.
    pub fn write_to(&mut self, out: &mut impl Write) -> io::Result<()> {
        let mut text = Vec::new();
        for &(.., start, length) in &self.places {
            text.resize(length, 0);
            self.texts.seek(SeekFrom::Start(start))?;
            self.texts.read_exact(&mut text)?;
            out.write_all(&text)?;
        }
        out.flush()
    }
}
