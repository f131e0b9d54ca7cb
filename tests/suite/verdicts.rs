//! The verdict on each change of a plan, and what a plan shows with no apply before it.

use serde_json::{Value, json};

use crate::support::plan::*;
use crate::support::scenario::*;

/// The log has nothing but the plan's own read.
fn read(held: Value) -> Scenario {
    Scenario::unknown().reads(&properties(held))
}

fn unknown(story: &Scenario, address: &str, attribute: &str) -> Value {
    let known = change(address, &story.path, json!({attribute: "old"}), json!({}));
    with(&known, json!({"change": {"after_unknown": {attribute: true}}}))
}

#[test]
fn the_listing_has_both_values_and_what_forces_a_replacement() {
    let story = read(json!({}));
    let before = json!({"zone": "one", "note": "a", "rule": [{"name": "x", "port": 22, "tag": ""}], "fqdn": "x"});
    let update = change(
        "azurerm_thing.it",
        &story.path,
        before,
        json!({"zone": "two", "note": "b", "rule": []}),
    );
    let update = with(&update, json!({"change": {"after_unknown": {"fqdn": true}}}));
    let plan = story.then_plans(&[replaced(update, json!([["zone"]]))]);
    let listing = r#"replace azurerm_thing.it · new destroys it, and creates it again zone: "one" → "two", which forces replacement note: "a" → "b" rule[name=x].name: "x" → null rule[name=x].port: 22 → null The plan"#;
    assert!(plan.text().contains(listing), "{}", plan.text());
    let listed = &plan.report(&["--format=json"]).json()["plan"][0];
    assert_eq!(
        (&listed["attributes"], &listed["changes"][1]["after"]),
        (&json!(["zone"]), &json!("b"))
    );
}

#[test]
fn what_the_user_asks_to_have_destroyed_is_meant() {
    let story = read(json!({}));
    let same = change("azurerm_thing.it", &story.path, json!({}), json!({}));
    let mut changes = ["replace_by_request", "replace_because_tainted", "replace_by_triggers"]
        .map(|reason| with(&replaced(same.clone(), Value::Null), json!({"action_reason": reason})))
        .to_vec();
    changes
        .extend(["delete", "forget"].map(|it| with(&same, json!({"change": {"actions": [it]}}))));
    for change in changes {
        let plan = story.then_plans(&[change]);
        plan.passes();
        assert_eq!(plan.verdicts(), ["meant"]);
    }
}

#[test]
fn drift_shows_in_a_plan_alone_and_is_put_back_before_anything_else() {
    for (attribute, is_guard) in [("idle_minutes", false), ("public_network_access_enabled", true)]
    {
        let story = read(json!({}));
        let moved = |from, to| {
            change(
                "azurerm_thing.it",
                &story.path,
                json!({attribute: from, "n": 1}),
                json!({attribute: to, "n": 1}),
            )
        };
        let also_edited = with(&moved(9, 4), json!({"change": {"after": {"n": 2}}}));
        let plan =
            story.then_plans(&[also_edited]).having(json!({"resource_drift": [moved(4, 9)]}));
        assert_eq!(plan.verdict(), [format!("warning {attribute} {attribute} outside-change")]);
        let text = plan.text();
        assert!(text.contains("· drift") && text.contains("n: 1 → 2 (new)"), "{text}");
        assert!(text.contains("fix: An apply puts") && !text.contains("ignore_changes"));
        assert_eq!(text.contains("bears on security"), is_guard);
        assert!(
            plan.snippet().starts_with("az monitor activity-log list")
                && plan.snippet().contains(&story.path)
        );
    }
}

#[test]
fn drift_is_an_error_once_it_was_put_back_and_only_then_may_it_be_ignored() {
    for (field, attribute, may_be_ignored) in
        [("replicaCount", "replica_count", true), ("minTlsVersion", "min_tls_version", false)]
    {
        let state = |value| properties(json!({field: value}));
        let once =
            Scenario::unknown().reads(&state(1)).sets(&state(2)).after_minutes(60).reads(&state(5));
        let twice = once.clone().sets(&state(2)).after_minutes(60).reads(&state(5));
        let plan = |story: &Scenario| story.plans(json!({attribute: 5}), json!({attribute: 2}));
        let drifted = |story: &Scenario| {
            let drift = change(
                "azurerm_thing.it",
                &story.path,
                json!({attribute: 2}),
                json!({attribute: 5}),
            );
            plan(story).having(json!({"resource_drift": [drift]}))
        };
        let found =
            |severity| [format!("{severity} {attribute} properties.{field} outside-change")];
        assert_eq!(drifted(&once).verdict(), found("warning"));
        assert_eq!(drifted(&twice).verdict(), found("error"));
        assert_eq!(drifted(&twice).snippet().contains("ignore_changes"), may_be_ignored);
        // The state has the new value, so a colleague has applied it.
        assert_eq!(plan(&twice).verdict(), found("note"));
    }
}

#[test]
fn a_refusal_is_quoted_with_the_field_that_it_names() {
    let (old, new) = (
        json!({"size": "Small", "startDate": "2020"}),
        json!({"size": "Large", "startDate": "2020"}),
    );
    let error = json!({"code": "InvalidParameter", "message": "startDate is in the past."});
    let story =
        read(old.clone()).gets_refused(&properties(new), 400, error).reads(&properties(old));
    let plan = story.plans(json!({"size": "Small"}), json!({"size": "Large"}));
    assert_eq!(plan.verdicts(), ["refused"]);
    assert_eq!(plan.verdict(), ["warning size properties.startDate refused"]);
    assert!(plan.text().contains("Azure says: startDate is in the past."));
    assert_eq!(
        story.plans(json!({"size": "Small"}), json!({"size": "Medium"})).verdicts(),
        ["new"]
    );
}

#[test]
fn an_unknown_value_is_followed_through_modules_and_locals_to_what_it_waits_for() {
    let story = read(json!({}));
    let thing = replaced(unknown(&story, "module.app.azurerm_thing.it", "zone"), json!([["zone"]]));
    let pending = |address: &str, mode, actions| json!({"address": address, "mode": mode, "change": {"actions": actions}});
    let changes = [
        thing,
        pending("module.lookup[0].data.azurerm_group.it", "data", json!(["read"])),
        pending("terraform_data.hook", "managed", json!(["delete", "create"])),
    ];
    let refers = |to: &str| json!({"references": [to]});
    let calls = json!({
        "app": {"source": "./app", "expressions": {"zone": refers("local.zone")}, "module": {
            "resources": [{"address": "azurerm_thing.it", "expressions": {"zone": refers("var.zone")}}],
        }},
        "lookup": {"source": "./lookup", "depends_on": ["terraform_data.hook"], "module": {
            "outputs": {"zone": {"expression": refers("data.azurerm_group.it.zone")}},
        }},
    });
    let plan = story
        .then_plans(&changes)
        .having(json!({"configuration": {"root_module": {"module_calls": calls}}}));
    plan.sandbox.write("main.tf", "locals {\n  zone = lower(module.lookup[0].zone) # timestamp()\n}\nresource \"terraform_data\" \"hook\" {}\n");
    assert_eq!(plan.verdict(), ["warning zone zone unknown-until-apply"]);
    let chain = "it comes from module.lookup.data.azurerm_group.it, which waits for terraform_data.hook (main.tf:4), and the plan replaces that";
    assert!(plan.text().contains(chain), "{}", plan.text());
}

#[test]
fn a_call_shows_only_in_the_source_and_what_the_provider_computes_is_no_change() {
    let story = read(json!({}));
    let sides = |at| json!({"fqdn": "x", "rule": [{"at": at, "etag": "x"}]});
    let update = change("azurerm_thing.it", &story.path, sides("then"), json!({"rule": [{}]}));
    let mask = json!({"fqdn": true, "rule": [{"at": true, "etag": true}]});
    let plan = story.then_plans(&[with(&update, json!({"change": {"after_unknown": mask}}))]);
    let block = "resource \"azurerm_thing\" \"it\" {\n  dynamic \"rule\" {\n    for_each = [1]\n    content { at = \"on ${timestamp()}\" }\n  }\n}\n";
    plan.sandbox.write("main.tf", block);
    assert_eq!(plan.verdict(), ["note rule.at rule[0].at unknown-until-apply"]);
    assert!(plan.text().contains("timestamp() gives another value in every run"));
}

#[test]
fn a_resource_that_was_just_replaced_and_is_to_be_replaced_again_has_come_back() {
    let body = properties(json!({"zone": "old"}));
    let created = Scenario::unknown().creates(&body, &body);
    let replaced_once = created.clone().deletes().creates(&body, &body);
    let verdicts = [created, replaced_once].map(|story| {
        let story = story.reads(&body);
        let again = replaced(unknown(&story, "azurerm_thing.it", "zone"), json!([["zone"]]));
        story.then_plans(&[again]).verdicts().remove(0)
    });
    assert_eq!(verdicts, ["unknown-until-apply", "came-back"]);
}

#[test]
fn one_cause_on_many_resources_is_printed_once_and_warns_of_the_same_on_others() {
    let (sent, held) = (json!({"tags": {}}), json!({"tags": {"Owner": "policy"}}));
    let (mut story, mut changes) = (Scenario::unknown(), Vec::new());
    let base = story.path.clone();
    for n in 0..4 {
        let id = format!("{base}{n}");
        story = story.at(&id);
        story = if n > 0 { story.creates(&sent, &held) } else { story }.reads(&held);
        changes.push(change(&format!("azurerm_thing.it[{n}]"), &id, held.clone(), sent.clone()));
    }
    let plan = story.then_plans(&changes);
    assert_eq!(plan.verdicts(), ["likely-back", "came-back", "came-back", "came-back"]);
    let text = plan.text();
    assert_eq!(text.matches("error[").count(), 1, "{text}");
    assert!(text.contains("it[1] azurerm_thing.it[2] azurerm_thing.it[3] It is the same on all 3"));
    assert!(
        text.contains("1 error, 1 warning in")
            && text.contains("it came back on azurerm_thing.it[")
    );
    assert_eq!(plan.report(&["--format=github"]).out.matches("::error ").count(), 3);
}

#[test]
fn a_plan_overrules_what_the_traffic_suggested() {
    let sent = with_pool(json!({"upgradeSettings": {}, "count": 1}));
    let held = with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}, "count": 1}));
    let story = Scenario::aks().loops(&sent, &held).reads(&held);
    assert_eq!(story.armtap(&["report"]).code, 1);
    let nodes = |count| json!({"default_node_pool": [{"name": "system", "node_count": count}]});
    let plan = story.plans(nodes(1), nodes(3));
    plan.passes();
    let text = plan.text();
    assert!(text.contains("error[write-loop]: azurerm_thing.it (ended: a later write or plan broke the pattern) The plan"), "{text}");
}

#[test]
fn a_value_that_the_provider_sends_back_is_still_azures_if_the_creation_lacked_it() {
    let (bare, filled) = (properties(json!({})), properties(json!({"subnetName": "inherited"})));
    let first = Scenario::unknown().creates(&bare, &filled);
    for story in [first.clone(), first.puts(&filled, &filled)] {
        let plan = story.reads(&filled).plans(json!({"subnet_name": "inherited"}), json!({}));
        assert_eq!(plan.verdict(), ["error subnet_name properties.subnetName server-default"]);
        assert_eq!(plan.snippet(), "subnet_name = \"inherited\"");
    }
}

#[test]
fn a_key_that_azure_respells_is_one_key_and_a_null_in_azapis_body_is_one_block() {
    let (sent, held) = (json!({"tags": {"Team": "blue"}}), json!({"tags": {"team": "blue"}}));
    let plan = Scenario::unknown().creates(&sent, &held).reads(&held).plans(held, sent);
    assert_eq!(plan.verdict(), ["error tags.team tags.Team tags.team letter-case"]);
    assert!(plan.text().contains(r#"the spelling that you have: tags["team"]"#));

    let body = |forecast| json!({"properties": {"forecast": forecast}});
    let (sent, held) = (body(Value::Null), body(json!({"zone": "UTC", "days": [1]})));
    let story = Scenario::unknown().by(AZAPI).creates(&sent, &held).reads(&held);
    let mut update = change("azapi_resource.it", &story.path, json!({"body": held}), json!({}));
    update["change"]["after"]["body"] = sent;
    let plan = story.then_plans(&[update]);
    assert!(
        plan.text().contains("Leave body.properties.forecast out") && plan.snippet().is_empty()
    );
}
