//! How ARM says that work is still going on.

use crate::json::Node;

/// Response headers that name where to poll, in the order in which clients prefer them.
pub const POLL_HEADERS: [&str; 2] = ["azure-asyncoperation", "location"];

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
    pub fn of_poll(status: u16, body: Option<Node>) -> Option<Self> {
        match status {
            202 => Some(Self::Running),
            200..300 => Some(
                body.and_then(|body| {
                    body.get_str("status").map(Self::named).or(Self::of_resource(body))
                })
                .unwrap_or(Self::Succeeded),
            ),
            _ => None,
        }
    }
}

/// Whether a resource type, in lower case, is where providers usually keep their operations.
pub fn is_operation_type(resource_type: &str) -> bool {
    let last = resource_type.rsplit('/').next().unwrap_or_default();
    last.ends_with("operations")
        || last.contains("operationresult")
        || last.contains("operationstatus")
}
