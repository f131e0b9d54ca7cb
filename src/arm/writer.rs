//! Who made a request: the tool, from its User-Agent, and the principal, from its token.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::Client;
use crate::json::Doc;

/// The tool and the principal behind a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Writer {
    /// A known client, such as `azurerm`, `crossplane` or `az`, or else the User-Agent's first word.
    pub tool: String,
    /// The application id of the principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub appid: Option<String>,
    /// The object id of the principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oid: Option<String>,
    /// The tenant of the principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<String>,
}

impl Writer {
    /// The token is read, not verified, and only three ids are taken from it.
    pub fn identify(user_agent: &str, authorization: &str) -> Self {
        let first_word = || user_agent.split(['/', ' ']).next().filter(|word| !word.is_empty());
        let known = Client::identify(user_agent).map(|client| client.name.as_str());
        let tool = known.or_else(first_word).unwrap_or("unknown");

        let payload = authorization.split('.').nth(1).map(|part| part.trim_end_matches('='));
        let claims = payload.and_then(|part| Doc::parse(&URL_SAFE_NO_PAD.decode(part).ok()?).ok());
        let claim = |name| Some(claims.as_ref()?.node().get_str(name)?.chars().take(64).collect());
        Self {
            tool: tool.chars().take(40).collect(),
            appid: claim("appid").or_else(|| claim("azp")),
            oid: claim("oid"),
            tid: claim("tid"),
        }
    }

    pub fn client(&self) -> &'static Client {
        Client::named(&self.tool)
    }

    fn tool_title(&self) -> &str {
        self.client().title.as_deref().unwrap_or(&self.tool)
    }

    /// Whether `query` is the tool, a word of its title, or the start of the principal's id.
    pub fn matches(&self, query: &str) -> bool {
        let query = query.to_lowercase();
        let title = self.tool_title().to_lowercase();
        let is_principal = |id: &String| query.len() >= 4 && id.to_lowercase().starts_with(&query);
        self.tool.eq_ignore_ascii_case(&query)
            || title == query
            || title.split(' ').any(|word| word == query)
            || self.appid.iter().chain(&self.oid).any(is_principal)
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.tool_title())?;
        // Every person who signs in to az shares its application id.
        let object = self.oid.as_ref().map(|id| ("principal", id));
        let application = self.appid.as_ref().map(|id| ("app", id));
        match if self.client().by_hand { object.or(application) } else { application.or(object) } {
            Some((what, id)) => write!(f, ", {what} {id:.8}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_wins_over_the_tool_inside_it() {
        let tool = |agent| Writer::identify(agent, "").tool;
        assert_eq!(
            tool("terraform-provider-azurerm/dev crossplane-provider-upjet-azure/v1"),
            "crossplane"
        );
        assert_eq!(tool("aso-controller/v2 cluster-api-provider-azure/v1.12"), "capz");
        assert_eq!(tool("terraform-provider-azurerm/4.1.0 pulumi-azure/v6.1.0"), "pulumi-classic");
        assert_eq!(tool("curl/8.0"), "curl");
        assert_eq!(tool(""), "unknown");
    }

    #[test]
    fn only_ids_are_taken_from_a_token() {
        let claims = URL_SAFE_NO_PAD.encode(r#"{"azp":"app","oid":"o","tid":"t","upn":"someone"}"#);
        let writer = Writer::identify("AZURECLI/2", &format!("Bearer e30.{claims}.sig"));
        let kept = serde_json::to_string(&writer).unwrap();
        assert_eq!(kept, r#"{"tool":"az","appid":"app","oid":"o","tid":"t"}"#);
    }
}
