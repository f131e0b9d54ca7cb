//! How ARM says that work is still going on.

use serde::{Deserialize, Serialize};

use super::{Url, facts};
use crate::json::Node;
use crate::recent::Recent;

/// Response headers that name where to poll, in the order in which clients prefer them.
pub const POLL_HEADERS: [&str; 2] = ["azure-asyncoperation", "location"];

/// Far more operations than one subscription may have running.
const FOLLOWED: usize = 8192;

/// The two kinds of URL at which a client follows an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Poll {
    /// From `Azure-AsyncOperation`. It answers 200, with the outcome in its body.
    Status,
    /// From `Location`. It answers 202 until it gives the response that the request was owed.
    Result,
}

/// The polls that a response asks for, given a way to look up its headers.
pub fn polls<'a>(
    header: impl Fn(&str) -> Option<&'a str>,
) -> impl Iterator<Item = (Poll, Url<'a>)> {
    let named = [Poll::Status, Poll::Result].into_iter().zip(POLL_HEADERS);
    named.filter_map(move |(poll, name)| Some((poll, Url::split(header(name)?))))
}

/// Links polls to the request that started their operation, which their URLs need not name.
#[derive(Serialize, Deserialize)]
pub struct Operations<T>(Recent<(Poll, T), FOLLOWED>);

impl<T> Default for Operations<T> {
    fn default() -> Self {
        Self(Recent::default())
    }
}

impl<T: Clone> Operations<T> {
    /// Links each of these polls to `about`.
    pub fn follow<'a>(&mut self, polls: impl IntoIterator<Item = (Poll, Url<'a>)>, about: &T) {
        for (poll, url) in polls {
            self.0.put(&url.key(), (poll, about.clone()));
        }
    }

    pub fn find(&self, url: Url) -> Option<&(Poll, T)> {
        // Most traffic has no polls, and is spared the hash.
        if self.0.is_empty() { None } else { self.0.get(&url.key()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Running,
    Succeeded,
    Failed,
}

impl Progress {
    /// The states of running work are an open set, so only the terminal ones are listed.
    fn named(state: &str) -> Self {
        let is = |name: &str| state.eq_ignore_ascii_case(name);
        if is("Succeeded") {
            Self::Succeeded
        } else if is("Failed") || is("Canceled") || is("Cancelled") {
            Self::Failed
        } else {
            Self::Running
        }
    }

    /// The `provisioningState` of a resource, or of a flattened member such as a pool.
    pub fn of_resource(resource: Node) -> Option<Self> {
        let properties = resource.get("properties").unwrap_or(resource);
        properties.get_str("provisioningState").filter(|state| !state.is_empty()).map(Self::named)
    }

    /// What a poll says. `None` if the poll itself failed, which says nothing of the operation.
    pub fn of_poll(poll: Poll, status: u16, body: Option<Node>) -> Option<Self> {
        match status {
            202 => Some(Self::Running),
            200..300 => Some(
                body.and_then(|body| {
                    body.get_str("status").map(Self::named).or(Self::of_resource(body))
                })
                .unwrap_or(Self::Succeeded),
            ),
            // Clients try these again, or sign in again.
            401 | 408 | 429 | 500 | 502..=504 => None,
            400.. if poll == Poll::Result => Some(Self::Failed),
            _ => None,
        }
    }
}

/// Whether a resource type, in lower case, is where providers usually keep their operations. Some
/// types that users write to are named the same way, such as API Management's.
pub fn is_operation_type(resource_type: &str) -> bool {
    let last = resource_type.rsplit('/').next().unwrap_or_default();
    let is_named_so = last.ends_with("operations")
        || last.contains("operationresult")
        || last.contains("operationstatus");
    is_named_so && facts::row_of(resource_type).is_none()
}
