//! The live page.

use askama::Template;
use axum::response::Html;
use serde::Deserialize;

use super::State;
use super::problem::{Problem, Query, blocking};
use crate::analysis::{Analyzer, History};
use crate::report::html::{Page, View};

#[derive(Deserialize)]
pub struct PageQuery {
    resource: Option<String>,
    before: Option<u64>,
    page: Option<usize>,
    write: Option<u64>,
}

pub async fn page(service: State, Query(query): Query<PageQuery>) -> Result<Html<String>, Problem> {
    let view =
        View { resource: query.resource, before: query.before, page: query.page.unwrap_or(0) };
    let mut page = service
        .analyse(move |live| {
            Page::new(&live.report(), live.analyzer.resources(), &live.analyzer, Some(&view))
        })
        .await?;
    blocking(move || {
        // The live analysis keeps no old documents, so the write's are put together again.
        if let Some(seq) = query.write {
            let mut episode = Analyzer::new(History { marks: 64, documents: true, only: None });
            let mut sources = page.sources_of(seq);
            sources.sort_unstable();
            sources.dedup();
            for source in sources {
                service.store.get(source)?.inspect(|entry| episode.push(entry));
            }
            episode.marks_where(|mark| mark.seq == seq).iter().for_each(|mark| page.open(mark));
        }
        Ok(Html(page.render().map_err(anyhow::Error::from)?))
    })
    .await
}
