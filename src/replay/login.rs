//! The login that a replay makes up. A real one is never recorded.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;

use super::Answer;
use crate::arm::host::ARM_HOSTS;
use crate::arm::{Url, Writer};
use crate::record::Entry;
use crate::redact::RawExchange;

/// The starts of the names of variables that hold a real credential, or lead to one.
pub const REAL_CREDENTIALS: [&str; 17] = [
    "ACTIONS_ID_TOKEN_REQUEST_",
    "ARM_ACCESS_KEY",
    "ARM_AUXILIARY_",
    "ARM_CLIENT_",
    "ARM_MSI_",
    "ARM_OIDC_",
    "ARM_SAS_TOKEN",
    "ARM_USE_AKS_",
    "AZURE_CLIENT_",
    "AZURE_FEDERATED_",
    "AZURE_PASSWORD",
    "AZURE_USERNAME",
    "IDENTITY_ENDPOINT",
    "IDENTITY_HEADER",
    "MSI_ENDPOINT",
    "MSI_SECRET",
    "SYSTEM_ACCESSTOKEN",
];

const NO_ID: &str = "00000000-0000-0000-0000-000000000000";

/// Whom the client is told that it is: the first writer of the recording.
pub struct Identity {
    subscription: String,
    tenant: String,
    application: String,
    arm_host: String,
    principals: Vec<Writer>,
    locations: BTreeSet<String>,
}

impl Identity {
    pub(super) fn of(entries: &[Entry]) -> Self {
        let writes_first = || entries.iter().filter(|entry| entry.is_write()).chain(entries);
        let principals: indexmap::IndexSet<_> = writes_first()
            .filter_map(|entry| entry.writer.clone())
            .filter(|writer| writer.appid.is_some())
            .collect();
        let subscription =
            writes_first().find_map(|entry| Some(entry.url().owner()?.subscription()?.to_owned()));
        let bodies = entries.iter().filter_map(|entry| entry.response.body.as_ref());
        let or_none = |id: Option<String>| id.unwrap_or_else(|| NO_ID.to_owned());
        Self {
            subscription: or_none(subscription),
            tenant: or_none(principals.first().and_then(|writer| writer.tid.clone())),
            application: or_none(principals.first().and_then(|writer| writer.appid.clone())),
            arm_host: entries
                .iter()
                .find(|entry| entry.is_exchange())
                .map_or(ARM_HOSTS[0], |entry| entry.url().host)
                .to_owned(),
            principals: principals.into_iter().collect(),
            locations: bodies
                .filter_map(|body| {
                    Some(body.node().get_str("location")?.replace(' ', "").to_lowercase())
                })
                .collect(),
        }
    }

    /// Dummy credentials, under the names that Terraform and the Azure SDKs look for.
    pub fn variables(&self) -> Vec<(String, String)> {
        let ids = [
            ("SUBSCRIPTION_ID", &*self.subscription),
            ("TENANT_ID", &self.tenant),
            ("CLIENT_ID", &self.application),
            ("CLIENT_SECRET", "armtap-replay"),
        ];
        let both = ["ARM", "AZURE"].into_iter().flat_map(|prefix| {
            ids.map(|(name, value)| (format!("{prefix}_{name}"), value.to_owned()))
        });
        both.chain(
            ["ARM_USE_CLI", "ARM_USE_MSI", "ARM_USE_OIDC"]
                .map(|name| (name.to_owned(), "false".to_owned())),
        )
        .collect()
    }

    pub(super) fn login(&self, request: &RawExchange) -> Answer {
        let url = Url::split(&request.url);
        let tenant =
            url.segments().next().filter(|tenant| tenant.contains('-')).unwrap_or(&self.tenant);
        let base = format!("https://{}/{tenant}", url.host);
        match url.segments().next_back() {
            Some("token") => self.token(request, tenant),
            Some("openid-configuration") => Answer::json(
                200,
                &json!({
                    "issuer": format!("{base}/v2.0"),
                    "authorization_endpoint": format!("{base}/oauth2/v2.0/authorize"),
                    "token_endpoint": format!("{base}/oauth2/v2.0/token"),
                }),
            ),
            Some("instance") => Answer::json(
                200,
                &json!({
                    "tenant_discovery_endpoint": format!("{base}/v2.0/.well-known/openid-configuration"),
                    "metadata": [{"preferred_network": url.host, "preferred_cache": url.host, "aliases": [url.host]}],
                }),
            ),
            _ => Answer::json(
                400,
                &json!({"error": "invalid_request", "error_description": "armtap replay makes up only tokens and discovery documents"}),
            ),
        }
    }

    /// Clients read the ids in a token, and never check its signature.
    fn token(&self, request: &RawExchange, tenant: &str) -> Answer {
        let client =
            form_urlencoded::parse(&request.request.body).find(|(name, _)| name == "client_id");
        let client = client.map_or_else(|| self.application.clone(), |(_, id)| id.into_owned());
        let known = self.principals.iter().find(|writer| writer.appid.as_ref() == Some(&client));
        let now = request.time.as_second();
        let audience = format!("https://{}/", self.arm_host);
        let object = known.and_then(|writer| writer.oid.as_deref()).unwrap_or(NO_ID);
        let claims = json!({"aud": audience, "tid": tenant, "appid": client, "oid": object, "idtyp": "app", "iat": now, "exp": now + 86_400});
        let token = [json!({"alg": "RS256", "typ": "JWT"}), claims, json!("unsigned")]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        // The first version of the endpoint gives its numbers as strings.
        Answer::json(
            200,
            &match request.url.contains("/v2.0/") {
                true => {
                    json!({"token_type": "Bearer", "access_token": token, "expires_in": 86_400})
                }
                false => {
                    json!({"token_type": "Bearer", "access_token": token, "expires_in": "86400", "expires_on": (now + 86_400).to_string(), "resource": audience})
                }
            },
        )
    }

    /// What a client asks ARM as it signs in, for a recording that began after that.
    pub(super) fn discovery(&self, request: &Entry) -> Option<Answer> {
        let id = &self.subscription;
        let body = match request.url().key().as_str() {
            _ if request.method != "GET" => return None,
            "/metadata/endpoints" => {
                json!({"cloudEndpoint": {"public": {"endpoint": self.arm_host, "locations": self.locations}}})
            }
            "/tenants" => {
                json!({"value": [{"id": format!("/tenants/{}", self.tenant), "tenantId": self.tenant}]})
            }
            "/subscriptions" => json!({"value": [{
                "id": format!("/subscriptions/{id}"), "subscriptionId": id, "tenantId": self.tenant, "displayName": "replay", "state": "Enabled",
            }]}),
            _ => return None,
        };
        Some(Answer::json(200, &body))
    }
}

/// A kubeconfig that parses, and leads nowhere, in base64.
pub(super) fn kubeconfig() -> String {
    let dummy = STANDARD.encode("armtap replay");
    STANDARD.encode(format!(
        "apiVersion: v1
kind: Config
clusters:
- name: replay
  cluster:
    server: https://replay.invalid:443
    certificate-authority-data: {dummy}
users:
- name: replay
  user:
    token: armtap-replay
    client-certificate-data: {dummy}
    client-key-data: {dummy}
contexts:
- name: replay
  context:
    cluster: replay
    user: replay
current-context: replay
"
    ))
}
