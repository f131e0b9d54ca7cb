//! Builds the HAR of a story: who wrote what, and what Azure then held.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{ARM, GROUP, Output, Sandbox, cluster};

pub const TERRAFORM: &str = "terraform-provider-azurerm/4.74.0";
pub const CROSSPLANE: &str = "crossplane-provider-upjet-azure/v1.0.0";
pub const CAPZ: &str = "cluster-api-provider-azure/v1.10.2";
pub const ASO: &str = "aso-controller/v2.9.0";
pub const CAPZ_ON_ASO: &str = "aso-controller/v2.9.0 cluster-api-provider-azure/v1.17.0";
pub const PULUMI: &str = "pulumi-azure-native/3.1.0";
pub const AZAPI: &str = "terraform-provider-azapi/v2.0.1";
pub const AZ: &str = "AZURECLI/2.91.0";

#[derive(Clone)]
pub struct Scenario {
    pub entries: Vec<Value>,
    pub path: String,
    agent: &'static str,
    app: u32,
    person: Option<&'static str>,
    now: Timestamp,
}

/// `base` with `patch` merged into it.
pub fn with(base: &Value, patch: Value) -> Value {
    let mut merged = base.clone();
    json_patch::merge(&mut merged, &patch);
    merged
}

pub fn properties(properties: Value) -> Value {
    json!({"location": "westeurope", "properties": properties})
}

/// A cluster with one pool.
pub fn with_pool(pool: Value) -> Value {
    properties(
        json!({"agentPoolProfiles": [with(&json!({"name": "system", "mode": "System"}), pool)]}),
    )
}

impl Scenario {
    pub fn aks() -> Self {
        Self {
            entries: Vec::new(),
            path: cluster("shop-aks"),
            agent: TERRAFORM,
            app: 33333333,
            person: None,
            now: "2026-03-01T09:00:00Z".parse().unwrap(),
        }
    }

    /// A type that armtap has no profile of.
    pub fn unknown() -> Self {
        Self::aks().at(&format!("{GROUP}/providers/Some.Provider/things/thing"))
    }

    /// A resource of this type, such as `Microsoft.Network/virtualNetworks`.
    pub fn of(resource_type: &str) -> Self {
        Self::aks().at(&format!("{GROUP}/providers/{resource_type}/thing"))
    }

    pub fn at(self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self }
    }

    /// Goes on with a child, for the length of `story`.
    pub fn child(self, child: &str, story: impl FnOnce(Self) -> Self) -> Self {
        let parent = self.path.clone();
        story(self.at(&format!("{parent}/{child}"))).at(&parent)
    }

    pub fn by(self, agent: &'static str) -> Self {
        Self { agent, ..self }
    }

    /// Goes on as another principal, whose id starts with these eight digits.
    pub fn signed_in(self, app: u32) -> Self {
        Self { app, ..self }
    }

    /// Goes on as the principal with this object id, under the same application.
    pub fn person(self, oid: &'static str) -> Self {
        Self { person: Some(oid), ..self }
    }

    /// Changes the last exchange in the HAR.
    pub fn but(mut self, change: impl FnOnce(&mut Value)) -> Self {
        change(self.entries.last_mut().unwrap());
        self
    }

    pub fn after_minutes(self, minutes: i64) -> Self {
        Self { now: self.now + SignedDuration::from_mins(minutes), ..self }
    }

    pub fn after_seconds(self, seconds: i64) -> Self {
        Self { now: self.now + SignedDuration::from_secs(seconds), ..self }
    }

    pub fn times(self, count: usize, story: impl Fn(Self, usize) -> Self) -> Self {
        (0..count).fold(self, story)
    }

    pub fn exchange(
        mut self,
        method: &str,
        sent: Option<&Value>,
        status: u16,
        answer: &Value,
    ) -> Self {
        self.now += SignedDuration::from_secs(2);
        let token = format!(
            "Bearer e30.{}.x",
            URL_SAFE_NO_PAD.encode(
                json!({"appid": format!("{}-3333-4333-8333-333333333333", self.app), "oid": self.person}).to_string()
            )
        );
        let headers = json!([{"name": "User-Agent", "value": self.agent}, {"name": "Authorization", "value": token}]);
        self.entries.push(json!({
            "startedDateTime": self.now, "time": 50,
            "request": {
                "method": method, "url": format!("{ARM}{}?api-version=2025-10-01", self.path), "headers": headers,
                "postData": sent.map(|sent| json!({"text": sent.to_string()})),
            },
            "response": {"status": status, "headers": [], "content": {"text": answer.to_string()}},
        }));
        self
    }

    pub fn reads(self, state: &Value) -> Self {
        self.exchange(
            "GET",
            None,
            200,
            &with(state, json!({"properties": {"provisioningState": "Succeeded"}})),
        )
    }

    pub fn finds_nothing(self) -> Self {
        self.exchange("GET", None, 404, &json!({"error": {"code": "ResourceNotFound"}}))
    }

    /// A PUT that is echoed, polled for until it ends as `outcome` says.
    pub fn starts(self, sent: &Value, outcome: &Value) -> Self {
        let echo = with(sent, json!({"properties": {"provisioningState": "Updating"}}));
        let (path, poll) = (self.path.clone(), self.next_poll());
        self.exchange("PUT", Some(sent), 200, &echo)
            .polled_at("Azure-AsyncOperation", &poll)
            .at(&poll)
            .exchange("GET", None, 200, &json!({"status": "InProgress"}))
            .exchange("GET", None, 200, outcome)
            .at(&path)
    }

    /// A long-running PUT, and the read that shows what came of it.
    pub fn puts(self, sent: &Value, stored: &Value) -> Self {
        self.starts(sent, &json!({"status": "Succeeded"})).reads(stored)
    }

    /// The same, where Azure stores just what it is sent.
    pub fn sets(self, state: &Value) -> Self {
        self.puts(state, state)
    }

    /// A write that finishes at once, and the read that shows what came of it.
    pub fn puts_at_once(self, sent: &Value, stored: &Value) -> Self {
        self.exchange("PUT", Some(sent), 200, stored).reads(stored)
    }

    pub fn creates(self, sent: &Value, stored: &Value) -> Self {
        self.finds_nothing().puts(sent, stored)
    }

    pub fn gets_refused(self, sent: &Value, status: u16, error: Value) -> Self {
        self.exchange("PUT", Some(sent), status, &json!({"error": error}))
    }

    /// A PUT that the proxy could not pass on.
    pub fn cannot_send(self, sent: &Value) -> Self {
        let error = "cannot connect to management.azure.com, so the request was not sent: refused";
        let story = self.exchange("PUT", Some(sent), 0, &json!({}));
        story.but(|entry| entry["_armtap"] = json!({"error": error}))
    }

    pub fn deletes(self) -> Self {
        self.exchange("DELETE", None, 200, &json!({}))
    }

    /// A DELETE whose `Location` gives `status` and `answer`.
    pub fn deletes_slowly(self, status: u16, answer: &Value) -> Self {
        self.runs("DELETE", status, answer)
    }

    /// A request with no body, whose `Location` gives `status` and `answer`.
    pub fn runs(self, method: &str, status: u16, answer: &Value) -> Self {
        let (path, poll) = (self.path.clone(), self.next_poll());
        let story = self.exchange(method, None, 202, &json!({})).polled_at("Location", &poll);
        story.at(&poll).exchange("GET", None, status, answer).at(&path)
    }

    fn next_poll(&self) -> String {
        let number = self.entries.len() + 1;
        format!("/subscriptions/s/providers/Some.Provider/locations/l/operations/{number}")
    }

    fn polled_at(mut self, header: &str, poll: &str) -> Self {
        self.entries.last_mut().unwrap()["response"]["headers"] =
            json!([{"name": header, "value": format!("{ARM}{poll}?s=signed")}]);
        self
    }

    /// Joins a loop in which `sent` keeps leaving `held`.
    pub fn loops(self, sent: &Value, held: &Value) -> Self {
        self.reads(held).times(3, |story, _| story.after_minutes(3).puts(sent, held))
    }

    pub fn har(&self) -> String {
        json!({"log": {"version": "1.2", "entries": self.entries}}).to_string()
    }

    /// Runs a command on it.
    pub fn armtap(&self, arguments: &[&str]) -> Output {
        Sandbox::new().piped(&[arguments, &["-"]].concat(), self.har())
    }

    pub fn report(&self) -> Value {
        self.armtap(&["report", "--format=json"]).json()
    }

    /// The report for a terminal, with each run of white space made one space.
    pub fn text(&self) -> String {
        let report = self.armtap(&["report"]).out;
        report.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn findings(&self) -> Vec<Value> {
        self.report()["findings"].as_array().unwrap().clone()
    }

    /// Each warning and error, as its severity, rule and first suspect.
    pub fn verdict(&self) -> Vec<String> {
        verdict(&self.findings())
    }

    /// No warning and no error, although every write was judged.
    #[track_caller]
    pub fn is_innocent(&self) {
        let report = self.report();
        let totals = &report["totals"];
        assert!(totals["writes"] != 0 && totals["judged_writes"] == totals["writes"], "{totals}");
        assert_eq!(verdict(report["findings"].as_array().unwrap()), [""; 0]);
    }
}

pub fn verdict(findings: &[Value]) -> Vec<String> {
    let word = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let serious = findings.iter().filter(|finding| finding["severity"] != "note");
    serious
        .map(|f| [&f["severity"], &f["rule"], &f["suspects"][0]["path"]].map(word).join(" "))
        .collect()
}

/// Whether armtap is sure of the first suspect, and its path, cause and first reason.
pub fn grounds(finding: &Value) -> String {
    let first = &finding["suspects"][0];
    let words = [&first["path"], &first["cause"], &first["reasons"][0]["name"]];
    let sure = if first["likely"] == true { "sure" } else { "unsure" };
    format!("{sure}: {}", words.map(|word| word.as_str().unwrap_or("-")).join(" "))
}
