//! Says what an entry is about. The analysis and the log's index both go by this, so the index
//! gives the analysis all that it would have taken from the whole log.

use serde::{Deserialize, Serialize};

use super::Entry;
use super::resync::Resyncs;
use crate::arm::ResourceId;
use crate::arm::operation::{Operations, Poll};
use crate::json::Node;

pub enum Route<'e, T> {
    /// With what the operation that it asks after was [followed](Router::follow) for.
    Poll(Poll, T),
    Write {
        target: ResourceId,
        /// Its writer has a timer, and sends another resource about as often.
        is_periodic_resync: bool,
    },
    Read(ResourceId),
    /// A read of each of these.
    List(Vec<(ResourceId, Node<'e>)>),
    Action(ResourceId),
    Other,
}

/// Takes entries in order, and remembers what later ones depend on.
#[derive(Serialize, Deserialize)]
pub struct Router<T> {
    operations: Operations<T>,
    resyncs: Resyncs,
}

impl<T> Default for Router<T> {
    fn default() -> Self {
        Self { operations: Operations::default(), resyncs: Resyncs::default() }
    }
}

impl<T: Clone> Router<T> {
    pub fn route<'e>(&mut self, entry: &'e Entry) -> Route<'e, T> {
        if entry.gap.is_some() {
            *self = Self::default();
        }
        let url = entry.url();
        let is_read = entry.method == "GET";
        if is_read && let Some((poll, about)) = self.operations.find(url).cloned() {
            // A poll may say to go on at another URL.
            if entry.status == Some(202) {
                self.operations.follow(entry.polls(), &about);
            }
            return Route::Poll(poll, about);
        }
        match url.resource() {
            Some(target) if entry.is_write() => {
                let is_periodic_resync = entry
                    .is_periodic_resync
                    .unwrap_or_else(|| self.resyncs.is_periodic_resync(entry, &target));
                Route::Write { target, is_periodic_resync }
            }
            Some(id) if is_read => Route::Read(id),
            None if is_read && entry.status == Some(200) => Route::List(members(entry)),
            _ if entry.is_action() => url.owner().map_or(Route::Other, Route::Action),
            _ => Route::Other,
        }
    }

    /// Has the polls of a request's operation routed to `about`.
    pub fn follow(&mut self, request: &Entry, about: &T) {
        // A client that is told to poll the resource itself just reads it.
        let is_own = |poll: Option<ResourceId>| poll.is_some() && poll == request.url().owner();
        self.operations.follow(request.polls().filter(|(_, poll)| !is_own(poll.resource())), about);
    }
}

/// Extends a choice of requests to the polls of their operations, whose URLs need not name a resource.
#[derive(Default)]
pub struct WithPolls(Operations<()>);

impl WithPolls {
    /// Takes entries in order. Says whether this one is chosen itself, or polls for one that was.
    pub fn includes(&mut self, entry: &Entry, is_chosen: bool) -> bool {
        let is_included = is_chosen || self.0.find(entry.url()).is_some();
        if is_included {
            self.0.follow(entry.polls(), &());
        }
        is_included
    }
}

fn members(list: &Entry) -> Vec<(ResourceId, Node<'_>)> {
    let members = list.response.body.as_ref().and_then(|body| body.node().get("value"));
    let listed_type = list.url().resource_type();
    let identified = members
        .into_iter()
        .flat_map(Node::children)
        .filter_map(|member| Some((ResourceId::parse(member.get_str("id")?)?, member)));
    // A list of many types gives only a stub of each resource.
    identified.filter(|(id, _)| id.resource_type() == listed_type).collect()
}
