//! ARM's errors, which come wrapped, flat, in PascalCase or not as JSON at all.

use crate::json::Node;

#[derive(Clone, Debug, PartialEq)]
pub struct ArmError {
    /// 200 for an operation that was accepted and then failed.
    pub status: u16,
    pub code: String,
    pub message: String,
    pub target: String,
}

impl ArmError {
    pub fn read(status: u16, body: Option<Node>) -> Self {
        let error = body.map(|body| body.get("error").unwrap_or(body));
        let detail = error.and_then(|error| error.get("details")?.children().next());
        let field = |key| {
            let found = [error, detail]
                .into_iter()
                .find_map(|node| node?.get_str(key).filter(|t| !t.is_empty()));
            found.unwrap_or_default().chars().take(600).collect()
        };
        Self { status, code: field("code"), message: field("message"), target: field("target") }
    }

    pub fn is_policy_denial(&self) -> bool {
        self.code.eq_ignore_ascii_case("RequestDisallowedByPolicy")
    }

    /// What the client is waiting for, if this is an error that a correct client waits out.
    pub fn wait(&self) -> Option<&'static str> {
        let (code, message) = (self.code.to_lowercase(), self.message.to_lowercase());
        let busy = ["in progress", "in-progress", "another operation"];
        if self.status == 429 || code.contains("throttl") {
            Some("Azure is throttling the client")
        } else if code.ends_with("principalnotfound") {
            Some("a new principal takes some minutes to propagate")
        } else if code.ends_with("inprogress")
            || self.status == 409 && busy.iter().any(|words| message.contains(words))
        {
            Some("another operation is still running")
        } else {
            None
        }
    }

    /// Errors that often pass by themselves: a fault in Azure, a parent that is still being
    /// created, a role assignment that has not propagated.
    pub fn may_pass(&self) -> bool {
        matches!(self.status, 404 | 408 | 500..) || self.code == "AuthorizationFailed"
    }

    pub fn summary(&self) -> String {
        match self.status {
            200 if self.code.is_empty() => "Failed".to_owned(),
            200 => self.code.clone(),
            status => format!("{status} {}", self.code).trim_end().to_owned(),
        }
    }
}
