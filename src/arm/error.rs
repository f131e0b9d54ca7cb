//! ARM's errors, which come wrapped, flat, in PascalCase or not as JSON at all.

use crate::json::Node;
use crate::words::WORDS;

#[derive(Clone, Debug, PartialEq)]
pub struct ArmError {
    /// `None` for an operation that was accepted and then failed.
    pub status: Option<u16>,
    pub code: String,
    pub message: String,
    /// What the error and its details say they are about. Often that is a field.
    pub targets: Vec<String>,
    /// The fields that a policy tested before it denied the write.
    pub policy_fields: Vec<String>,
}

const MOST_NAMES: usize = 8;

impl ArmError {
    pub fn read(status: Option<u16>, body: Option<Node>) -> Self {
        let error = body.map(|body| body.get("error").unwrap_or(body));
        let detail = error.and_then(|error| error.get("details")?.children().next());
        let cut = |text: &str| text.chars().take(600).collect::<String>();
        let field = |key| {
            let found = [error, detail]
                .into_iter()
                .find_map(|node| node?.get_str(key).filter(|t| !t.is_empty()));
            cut(found.unwrap_or_default())
        };
        let under = |key: &'static str| {
            let all = error.into_iter().flat_map(Node::descendants);
            all.filter(move |node| node.key().eq_ignore_ascii_case(key))
        };
        let targets = under("target").filter_map(Node::as_str).filter(|text| !text.is_empty());
        // Every policy tests the type, to pick the resources that it is about.
        let tested = under("evaluatedExpressions")
            .flat_map(Node::children)
            .filter_map(|test| test.get_str("path"))
            .filter(|path| *path != "type");
        Self {
            status,
            code: field("code"),
            message: field("message"),
            targets: targets.take(MOST_NAMES).map(cut).collect(),
            policy_fields: tested.take(MOST_NAMES).map(cut).collect(),
        }
    }

    pub fn is_policy_denial(&self) -> bool {
        self.code.eq_ignore_ascii_case("RequestDisallowedByPolicy")
    }

    /// What the client is waiting for, if this is an error that a correct client waits out.
    pub fn wait(&self) -> Option<&'static str> {
        let code = self.code.to_lowercase();
        let message = self.message.to_lowercase();
        let busy = ["in progress", "in-progress", "another operation"];
        if self.status == Some(429) || code.contains("throttl") {
            Some("Azure is throttling the client")
        } else if code.ends_with("inprogress")
            || self.status == Some(409) && busy.iter().any(|words| message.contains(words))
        {
            Some("another operation is still running")
        } else {
            None
        }
    }

    pub fn is_new_principal(&self) -> bool {
        self.code.to_lowercase().ends_with("principalnotfound")
    }

    /// Errors that often pass by themselves: a fault in Azure, a role assignment that has not
    /// propagated, and a dependency that is still being created or has yet to let go.
    pub fn may_pass(&self) -> bool {
        let text = format!("{} {}", self.code, self.message).replace(' ', "");
        matches!(self.status, Some(404 | 408 | 409 | 412 | 423 | 424 | 500..))
            || self.code.ends_with("AuthorizationFailed")
            || WORDS.arm.passing_errors.has_part_of(&text)
    }

    pub fn summary(&self) -> String {
        match self.status {
            None if self.code.is_empty() => "Failed".to_owned(),
            None => self.code.clone(),
            Some(status) => format!("{status} {}", self.code).trim_end().to_owned(),
        }
    }
}
