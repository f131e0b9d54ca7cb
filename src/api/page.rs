//! The live page.

use axum::extract::RawQuery;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use super::State;
use super::history::History;
use super::problem::{Filtered, Problem, blocking};
use crate::audit::top_of;
use crate::log::Focus;
use crate::report::html::{self, Address, Answer, View};

pub async fn page(service: State, headers: HeaderMap, RawQuery(query): RawQuery) -> Response {
    service.settle().await;
    // Findings also end by going quiet, so the time is part of it.
    let log = service.log.clone();
    let state = blocking(move || Ok(log.read().map(|it| (it.last_seq(), it.under_way().len()))?));
    let (last, under_way) = state.await.unwrap_or_default();
    let version = format!("\"{last}-{under_way}-{}\"", Timestamp::now().as_second() / 60);
    if headers.get(IF_NONE_MATCH).is_some_and(|known| *known == version) {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    match answer(service, Address::parse(&query.unwrap_or_default())).await {
        Ok(Answer::Page(page)) => ([(ETAG, version)], Html(page.to_string())).into_response(),
        Ok(Answer::Elsewhere(address)) => Redirect::to(&format!("/{address}")).into_response(),
        Err(problem) => {
            (problem.status, Html(html::trouble(&problem.error).to_string())).into_response()
        }
    }
}

async fn answer(service: State, address: Address) -> Result<Answer, Problem> {
    let Filtered(filter, options) = Filtered::new(address.pairs())?;
    let filter = History::resolve(&service, filter).await?;
    let mut view = View { address, filter, options, source: service.home.arguments() };
    if view.is_of_list() {
        let (report, resources) =
            service.analyse(|live| (live.report(), live.analyzer.resources())).await?;
        return blocking(move || Ok(Answer::Page(html::list(&view, &report, resources)))).await;
    }
    if let Some(id) = view.options.of.clone() {
        view.filter.resource = Some(id.into());
    }
    // A finding on a resource that has no id is in no resource's history.
    let report = match view.filter.resource.is_none() && view.options.finding.is_some() {
        true => Some(service.analyse(|live| live.report()).await?),
        false => None,
    };
    History::with(&service, move |history| {
        let service = &history.service;
        let fetch = |seq| {
            let missing = || Problem::not_found(format_args!("the log has no exchange #{seq}"));
            service.log.read()?.entry(seq)?.ok_or_else(missing)
        };
        let mut exchange = view.options.write.map(fetch).transpose()?;
        if let Some(entry) = &mut exchange {
            service.names.give(entry.writer.as_mut());
        }
        let owner = exchange.as_ref().and_then(|it| top_of(it.url().owner()?.as_str()));
        if let Some(id) = owner.filter(|_| report.is_none()) {
            view.default_to(&id);
        }
        let entries = || history.of(&Focus::of_changes(&view.filter));
        Ok(match (&view.filter.resource, exchange) {
            (None, Some(exchange)) => {
                Answer::Page(html::exchange(&view, &exchange, report.as_ref()))
            }
            (None, None) => Answer::Page(html::changes(&view, entries()?)?),
            (_, exchange) => {
                html::resource(&view, entries()?, exchange.as_ref(), &service.ignores)?
            }
        })
    })
    .await
}
