//! Reads the log for a request, and stops when its client has gone.

use std::sync::Arc;

use anyhow::ensure;
use tokio_util::sync::CancellationToken;

use super::problem::{Problem, blocking};
use crate::audit::{self, Entries};
use crate::log::Focus;
use crate::record::Filter;
use crate::service::Service;

pub struct History {
    pub service: Arc<Service>,
    abandoned: CancellationToken,
}

impl History {
    /// `work` may block. Once the future is dropped, its entries end with an error.
    pub async fn with<T: Send + 'static>(
        service: &Arc<Service>,
        work: impl FnOnce(&Self) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let history = Self { service: Arc::clone(service), abandoned: CancellationToken::new() };
        let _waiting = history.abandoned.clone().drop_guard();
        blocking(move || work(&history)).await
    }

    pub fn of(&self, focus: &Focus) -> anyhow::Result<Entries> {
        let abandoned = self.abandoned.clone();
        let is_wanted = move || {
            ensure!(!abandoned.is_cancelled(), "nobody waits for the answer");
            Ok(())
        };
        is_wanted()?;
        Ok(Box::new(self.service.history(focus)?.map(move |entry| is_wanted().and(entry))))
    }

    /// The filter with a resource's id in place of its address in a plan.
    pub async fn resolve(service: &Arc<Service>, filter: Filter) -> Result<Filter, Problem> {
        let Some(address) = filter.address().map(str::to_owned) else { return Ok(filter) };
        service.settle().await;
        Self::with(service, move |history| {
            audit::by_address(&filter, history.of(&Focus::Address(address))?)
                .map_err(|error| Problem::parameter("resource", error))
        })
        .await
    }
}
