//! Builds what `terraform show -json` prints, and gives it to `report` with a story's traffic.

use serde_json::{Value, json};

use super::scenario::{Scenario, with};
use super::{Output, Sandbox};

/// The resource at `id` goes from `before` to `after`. Its type is the last but one word of `address`.
pub fn change(address: &str, id: &str, before: Value, after: Value) -> Value {
    let (module, own) = address
        .rsplit_once(".az")
        .map_or(("", address), |(module, _)| (module, &address[module.len() + 1..]));
    let (kind, name) = own.split('[').next().unwrap().split_once('.').unwrap();
    let action = if before == after { "no-op" } else { "update" };
    let [before, after] = [before, after].map(|mut side| {
        side["id"] = id.into();
        side
    });
    json!({
        "address": address, "module_address": module, "mode": "managed", "type": kind, "name": name,
        "change": {"actions": [action], "before": before, "after": after},
    })
}

pub fn replaced(change: Value, paths: Value) -> Value {
    let mut change = change;
    change["change"]["actions"] = json!(["delete", "create"]);
    change["change"]["replace_paths"] = paths;
    change
}

/// A story, and the plan that was made at its end.
pub struct Planned {
    pub sandbox: Sandbox,
    pub plan: Value,
}

impl Scenario {
    /// The story's last exchange is the plan's own read.
    pub fn then_plans(&self, changes: &[Value]) -> Planned {
        let started = &self.entries.last().unwrap()["startedDateTime"];
        let plan =
            json!({"format_version": "1.2", "resource_changes": changes, "timestamp": started});
        let sandbox = Sandbox::new();
        sandbox.write("apply.har", self.har());
        Planned { sandbox, plan }
    }

    /// A plan with one change, to the resource that the story is at.
    pub fn plans(&self, before: Value, after: Value) -> Planned {
        self.then_plans(&[change("azurerm_thing.it", &self.path, before, after)])
    }
}

impl Planned {
    pub fn having(self, patch: Value) -> Self {
        Self { plan: with(&self.plan, patch), ..self }
    }

    pub fn report(&self, options: &[&str]) -> Output {
        self.sandbox.write("plan.json", self.plan.to_string());
        self.sandbox.armtap(&[&["report", "apply.har", "--plan=plan.json"], options].concat())
    }

    /// With each run of white space made one space.
    pub fn text(&self) -> String {
        self.report(&[]).out.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn findings(&self) -> Vec<Value> {
        self.report(&["--format=json"]).json()["findings"].as_array().unwrap().clone()
    }

    pub fn verdict(&self) -> Vec<String> {
        causes(&self.findings())
    }

    /// Of each resource that the plan lists.
    pub fn verdicts(&self) -> Vec<String> {
        let report = self.report(&["--format=json"]).json();
        let listed = report["plan"].as_array().unwrap().iter();
        listed.map(|change| change["verdict"].as_str().unwrap().to_owned()).collect()
    }

    pub fn snippet(&self) -> String {
        self.findings()[0]["fix"]["snippet"].as_str().unwrap_or_default().to_owned()
    }

    /// The plan was read and matched, and nothing is held against it.
    #[track_caller]
    pub fn passes(&self) {
        assert_eq!((self.verdict(), self.report(&["--fail-on=warning"]).code), (vec![], 0));
    }
}

/// Each active `perpetual-diff`, as its severity and attributes, with the field and cause that armtap
/// is sure of.
pub fn causes(findings: &[Value]) -> Vec<String> {
    let own = findings.iter().filter(|it| it["rule"] == "perpetual-diff" && it["active"] == true);
    let line = |finding: &Value| {
        let first = Some(&finding["suspects"][0]).filter(|first| first["likely"] == true);
        let cause = first.into_iter().flat_map(|first| [&first["path"], &first["cause"]]);
        let attributes = finding["client"]["attributes"].as_array().unwrap();
        let words = [&finding["severity"]].into_iter().chain(attributes).chain(cause);
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    own.map(line).collect()
}
