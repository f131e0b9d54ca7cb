//! Who made a request: the tool, from its User-Agent, and the principal, from its token.

use std::collections::BTreeMap;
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
    /// What `armtap.toml` calls the principal. The log never has it.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// The user's names for principals, by object id or application id.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct WriterNames(BTreeMap<String, String>);

impl WriterNames {
    /// Adds names for the principals that have none yet.
    pub fn add(&mut self, further: Self) {
        for (id, name) in further.0 {
            if self.name_of(&id).is_none() {
                self.0.insert(id, name);
            }
        }
    }

    fn name_of(&self, id: &str) -> Option<&String> {
        let is_it = |key: &str| key.trim().eq_ignore_ascii_case(id.trim());
        self.0.iter().find(|(key, _)| is_it(key)).map(|(_, name)| name)
    }

    /// Many principals may share an application, so the object id counts first.
    pub fn give(&self, writer: Option<&mut Writer>) {
        if let Some(writer) = writer {
            let mut ids = writer.oid.iter().chain(&writer.appid);
            writer.name = ids.find_map(|id| self.name_of(id)).cloned();
        }
    }
}

impl Writer {
    /// For a finding, which has its principal only if one of the `others` uses the same tool.
    pub fn name_among<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> String {
        let is_alike = |other: &Self| other.tool == self.tool && other != self;
        let tool = self.tool_title();
        match self.oid.as_ref().or(self.appid.as_ref()) {
            _ if self.name.is_some() => self.to_string(),
            Some(id) if others.into_iter().any(is_alike) => format!("{tool} (principal {id})"),
            _ => tool.to_owned(),
        }
    }

    /// A text that no other tool or principal has.
    pub fn identity(&self) -> String {
        let ids = [&self.appid, &self.oid, &self.tid].map(|id| id.as_deref().unwrap_or_default());
        format!("{} {}", self.tool, ids.join(" "))
    }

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
            name: None,
        }
    }

    /// As the log has it.
    pub fn unnamed(&self) -> Self {
        Self { name: None, ..self.clone() }
    }

    /// What [`matches`](Self::matches) this writer, whatever it is called.
    pub fn query(&self) -> String {
        let id = self.oid.as_ref().or(self.appid.as_ref());
        id.map_or_else(|| self.tool.clone(), |id| format!("{} {id}", self.tool))
    }

    pub fn client(&self) -> &'static Client {
        Client::named(&self.tool)
    }

    fn tool_title(&self) -> &str {
        self.client().title.as_deref().unwrap_or(&self.tool)
    }

    /// Whether each word of `query` is the tool, a word of its title or of the principal's name, or
    /// the start of the principal's id.
    pub fn matches(&self, query: &str) -> bool {
        let names = [&self.tool, self.tool_title(), self.name.as_deref().unwrap_or_default()];
        let names = names.join(" ").to_lowercase();
        let query = query.to_lowercase();
        let fits = |word: &str| {
            let is_id =
                |id: &String| id == word || word.len() >= 4 && id.to_lowercase().starts_with(word);
            names.split_whitespace().any(|name| name == word)
                || self.appid.iter().chain(&self.oid).any(is_id)
        };
        !query.trim().is_empty() && query.split_whitespace().all(fits)
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tool = self.tool_title();
        // All who sign in with `az login` share its application id, whichever tool they then run.
        match (&self.name, &self.oid, &self.appid) {
            (Some(name), ..) => write!(f, "{name} ({tool})"),
            (None, Some(id), _) => write!(f, "{tool}, principal {id}"),
            (None, None, Some(id)) => write!(f, "{tool}, app {id}"),
            (None, None, None) => f.write_str(tool),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_principal_is_named_only_beside_another_of_the_same_tool() {
        let writer = |tool: &str, oid: &str| Writer {
            tool: tool.into(),
            oid: Some(oid.into()),
            ..Writer::default()
        };
        let ours = writer("az", "1");
        assert_eq!(ours.name_among([&ours, &writer("azurerm", "2")]), "Azure CLI");
        assert_eq!(ours.name_among([&ours, &writer("az", "2")]), "Azure CLI (principal 1)");
    }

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
