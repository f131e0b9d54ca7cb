//! What a plan marks as sensitive reaches neither the log nor any output.

use serde_json::{Value, json};

use crate::planning::{Project, apply, azurerm, surge, without_surge};
use crate::support::net::Client;
use crate::support::plan::*;
use crate::support::scenario::{Scenario, with};
use crate::support::*;

const FORMATS: [&str; 6] = ["text", "json", "markdown", "html", "github", "sarif"];

/// A cluster that does not change, with the attributes that `mask` marks.
fn unchanged(attributes: Value, mask: Value) -> Value {
    let change =
        change("azurerm_kubernetes_cluster.shop", &cluster("shop"), attributes.clone(), attributes);
    with(&change, json!({"change": {"before_sensitive": mask}}))
}

/// Azure holds `state`, and the project's own log knows nothing of that.
fn applied_elsewhere(state: &Value) -> Project {
    let (project, elsewhere) = (Project::new(), Sandbox::new());
    apply(&elsewhere.serve(&project.origin, &[]), &cluster("shop"), state);
    project
}

/// The body of the plan's read as the log has it, or why it has none.
fn logged_read(state: &Value, plan: Value) -> Value {
    let project = applied_elsewhere(state);
    let child = project.start_with(plan, |_| {});
    project.read(&cluster("shop"));
    project.finish(child).expect(0, "");
    let response = project.sandbox.exported().remove(0)["response"].take();
    response.get("body").unwrap_or(&response["omitted"]).clone()
}

fn is_hash(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("redacted:"))
}

#[test]
fn a_plans_reads_lose_each_form_of_a_marked_value_wherever_the_plan_marks_it() {
    let state = json!({"tags": {"Name": "hush-resource", "plain": "kept"}, "properties": {
        "note": "it is HUSH-Resource, and more", "encoded": "SFVTSC12YXJpYWJsZQ==", "serial": 123456789,
        "settings": {"inner": "HUSH-json"}, "looked": ["HUSH-data"], "shown": "HUSH-output",
    }});
    let attributes = json!({"a": "HUSH-Resource\n", "b": [123456789], "c": r#"{"x": "HUSH-json"}"#, "d": "kept"});
    let data =
        json!({"mode": "data", "values": {"v": "HUSH-data"}, "sensitive_values": {"v": true}});
    let output = |value| json!({"actions": ["no-op"], "after": value, "after_sensitive": true});
    let read = logged_read(
        &state,
        json!({
            "resource_changes": [unchanged(attributes, json!({"a": true, "b": [true], "c": true}))],
            "prior_state": {"values": {"root_module": {"resources": [data]}}},
            "output_changes": {"one": output(json!("HUSH-output")), "all": output(json!({"d": "kept"}))},
            "variables": {"v": {"value": "HUSH-variable"}, "w": {"value": "kept"}},
            "configuration": {"root_module": {"variables": {"v": {"sensitive": true}, "w": {}}}},
        }),
    );
    assert!(!read.to_string().to_lowercase().contains("hush"), "{read}");
    assert!(
        is_hash(&read["properties"]["encoded"]) && is_hash(&read["properties"]["serial"]),
        "{read}"
    );
    assert!(read["properties"]["note"].as_str().unwrap().ends_with(", and more"));
    assert_eq!(read["tags"]["plain"], "kept");
}

#[test]
fn a_value_that_could_be_anybodys_is_hidden_in_its_own_field_and_an_id_stays() {
    let state = json!({"id": cluster("shop"), "name": "shop", "tags": {"pin": "4821", "other": "4821"},
        "properties": {"pools": [{"count": 3, "maxPods": 3}], "provisioningState": "Succeeded"}});
    let attributes = json!({"name": "shop", "resource_group_name": "shop-rg", "tags": {"pin": "4821"},
        "pool": [{"node_count": 3}], "provisioning_state": "Succeeded"});
    let mut read =
        logged_read(&state, json!({"resource_changes": [unchanged(attributes, json!(true))]}));
    for (pointer, value) in [("/tags/pin", json!("4821")), ("/properties/pools/0/count", json!(3))]
    {
        assert!(
            is_hash(&std::mem::replace(read.pointer_mut(pointer).unwrap(), value)),
            "{pointer}"
        );
    }
    assert_eq!(read, state);
}

#[test]
fn a_read_with_a_sensitive_name_or_key_is_kept_without_its_body() {
    let plan =
        json!({"resource_changes": [unchanged(json!({"a": "hushword"}), json!({"a": true}))]});
    for state in [
        json!({"tags": {"for-hushword": "1"}}),
        json!({"properties": {"rules": [{"name": "HushWord"}]}}),
    ] {
        assert_eq!(logged_read(&state, plan.clone()), "sensitive");
    }
}

#[test]
fn no_body_is_written_before_the_plan_is_read_or_at_all_if_there_is_none() {
    let state = json!({"tags": {"a": "HUSH"}});
    let project = applied_elsewhere(&state);
    let sandbox = &project.sandbox;
    sandbox.write("fails", "");
    let child = project.start(&[], &[]);
    project.read(&cluster("shop"));
    let client =
        Client::new(sandbox.read("proxy").trim().parse().unwrap(), &sandbox.read("ca.pem"));
    azurerm(&client, "PUT", &cluster("shop"), &state.to_string());
    let outline = |entry: &Value| json!([entry["v"], entry["method"], entry["status"]]);
    let so_far = sandbox.exported();
    assert_eq!(so_far.iter().map(outline).collect::<Value>(), json!([[3, "PUT", null]]));

    project.finish(child).expect(2, "it failed");
    let in_the_end = sandbox.exported();
    assert_eq!(
        in_the_end.iter().map(outline).collect::<Value>(),
        json!([[3, "PUT", 200], [3, "GET", 200]])
    );
    assert!(!json!([so_far, in_the_end]).to_string().contains("HUSH"));
}

#[test]
fn a_plan_prints_no_value_that_an_earlier_command_recorded_and_the_loop_is_still_named() {
    let project = Project::new();
    let server = project.sandbox.serve(&project.origin, &[]);
    for text in ["HUSH-old", "HUSH-new"] {
        apply(
            &server,
            &cluster("shop"),
            &with(&without_surge(), json!({"tags": {"licence": text}})),
        );
    }
    let tags = json!({"tags": {"licence": "HUSH-new"}});
    let marks =
        json!({"before": tags, "after": tags, "after_sensitive": {"tags": {"licence": true}}});
    let looping = [with(&surge("shop", json!([])), json!({"change": marks}))];
    for format in FORMATS {
        let output = project.plan(&looping, &["--format", format]);
        assert!(output.code == 1 && output.out.contains("max_surge"), "{output:?}");
        assert!(!format!("{output:?}").contains("HUSH"), "{output:?}");
    }
}

#[test]
fn nor_does_a_report_on_a_saved_plan() {
    let [sent, held] = ["HUSH-sent", "HUSH-held"].map(|it| json!({"tags": {"licence": it}}));
    let story = Scenario::aks().loops(&sent, &held).reads(&held);
    let change = change("azurerm_kubernetes_cluster.shop", &story.path, held, sent);
    let planned =
        story.then_plans(&[with(&change, json!({"change": {"after_sensitive": {"tags": true}}}))]);
    for format in FORMATS {
        let output = planned.report(&["--format", format]);
        assert!(output.code == 1 && output.out.contains("tags"), "{output:?}");
        assert!(!format!("{output:?}").contains("HUSH"), "{output:?}");
    }
}

#[test]
fn hashed_reads_between_clear_ones_are_no_change() {
    let project = Project::new();
    let server = project.sandbox.serve(&project.origin, &[]);
    let ranges = json!(["203.0.113.0/24", "198.51.100.0/24"]);
    let state = json!({"tags": {"a": "HUSH"}, "properties": {"ranges": ranges, "rules": [{"ip": ranges[0]}]}});
    apply(&server, &cluster("shop"), &state);
    let plan = [unchanged(json!({"a": "HUSH", "ranges": ranges}), json!(true))];
    for _ in 0..4 {
        assert_eq!(project.plan(&plan, &[]).code, 0);
        server.client().get(&cluster("shop"));
    }
    assert_eq!(project.sandbox.armtap(&["changes", "--format=json"]).lines().len(), 1);
    assert_eq!(project.sandbox.findings(&[]), [Value::Null; 0]);
}

#[test]
fn a_read_that_waited_does_not_undo_what_another_proxy_saw_meanwhile() {
    let [old, new] = [1, 2].map(|count| json!({"properties": {"count": count}}));
    let (project, elsewhere) = (applied_elsewhere(&old), Sandbox::new());
    let server = project.sandbox.serve(&project.origin, &[]);
    server.client().get(&cluster("shop"));
    let child = project.start(&[unchanged(json!({}), json!({}))], &[]);
    project.read(&cluster("shop"));
    apply(&elsewhere.serve(&project.origin, &[]), &cluster("shop"), &new);
    server.client().get(&cluster("shop"));
    server.get("/v1/findings");
    project.finish(child).expect(0, "");
    let changes = project.sandbox.armtap(&["changes", "--format=json"]).lines();
    assert_eq!(
        changes.iter().map(|it| it["fields"][0]["to"].clone()).collect::<Value>(),
        json!([2])
    );
}
