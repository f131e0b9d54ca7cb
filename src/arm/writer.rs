//! Who made a request: the tool, from its User-Agent, and the principal, from its token.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::json::Doc;

/// The tool and the principal behind a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Writer {
    /// `azurerm`, `azapi`, `crossplane`, `capz`, `aso`, `pulumi`, `az`, or the User-Agent's first word.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Crossplane,
    Capz,
    Aso,
    Pulumi,
    Azapi,
    Azurerm,
    Az,
    Other,
}

/// The tool, its name in the log and for people, and its marks in a User-Agent. Wrappers repeat
/// the mark of the tool inside them, so they come first.
const TOOLS: [(Tool, &str, &str, &[&str]); 7] = [
    (
        Tool::Crossplane,
        "crossplane",
        "Crossplane",
        &["crossplane-provider-", "pid-a9cee75d-8f11-42e4-bc19-953757f4ea3c"],
    ),
    (Tool::Capz, "capz", "CAPZ", &["cluster-api-provider-azure/"]),
    (Tool::Aso, "aso", "Azure Service Operator", &["aso-controller/"]),
    (Tool::Pulumi, "pulumi", "Pulumi", &["pulumi-azure-native"]),
    (Tool::Azapi, "azapi", "Terraform azapi", &["terraform-provider-azapi"]),
    (Tool::Azurerm, "azurerm", "Terraform azurerm", &["terraform-provider-azurerm/"]),
    (Tool::Az, "az", "Azure CLI", &["AZURECLI/"]),
];

impl Writer {
    /// The token is read, not verified, and only three ids are taken from it.
    pub fn identify(user_agent: &str, authorization: &str) -> Self {
        let known =
            TOOLS.iter().find(|(.., marks)| marks.iter().any(|mark| user_agent.contains(mark)));
        let first_word = || user_agent.split(['/', ' ']).next().filter(|word| !word.is_empty());
        let tool = known.map(|tool| tool.1).or_else(first_word).unwrap_or("unknown");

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

    pub fn kind(&self) -> Tool {
        TOOLS.iter().find(|tool| tool.1 == self.tool).map_or(Tool::Other, |tool| tool.0)
    }

    fn tool_title(&self) -> &str {
        TOOLS.iter().find(|tool| tool.1 == self.tool).map_or(&self.tool, |tool| tool.2)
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
        match if self.kind() == Tool::Az { object.or(application) } else { application.or(object) }
        {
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
