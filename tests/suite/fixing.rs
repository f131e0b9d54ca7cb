//! `armtap plan --fix`, with a script in Terraform's place. `tests/rig/stories/fix` has the real one.

use serde_json::{Value, json};

use crate::planning::{Project, apply};
use crate::support::net::*;
use crate::support::plan::*;
use crate::support::scenario::with;
use crate::support::*;

/// Its plan is the first `NAME.json` for which main.tf has the text in `NAME.when`. It reads through
/// the proxy when the test says so.
const TERRAFORM: &str = r#"#!/bin/sh
for last; do :; done
[ "$1" = plan ] || exec cat "$last"
for when in *.when; do grep -qF "$(cat "$when")" main.tf && break; done
name=${when%.when}; echo "$name" >>plans
[ -e "$name.json" ] || { cat "$name.error" >&2; exit 1; }
cp "$name.json" "${last#-out=}"
cp "$SSL_CERT_FILE" ca.pem; echo "${HTTPS_PROXY#http://}" >proxy.tmp; mv proxy.tmp proxy
while [ -e proxy ]; do sleep 0.02; done
"#;
const BLOCK: &str = "resource \"azurerm_thing\" \"it\" {\n  name = \"shop\"\n  zone = null\n}\n";

/// Azure has filled in both of these.
fn left(attributes: &[&str]) -> Value {
    let held = json!({"zone": "north", "tier": "Basic"});
    let before: Value = attributes.iter().map(|it| (*it, held[it].clone())).collect();
    change("azurerm_thing.it", &cluster("shop"), before, json!({}))
}

/// `answers` are tried in order: for a text in main.tf, a plan's changes or Terraform's error.
fn run(arguments: &[&str], first: Value, answers: &[(&str, Value)]) -> (Output, Sandbox) {
    let held = json!({"properties": {"zone": "north", "tier": "Basic"}});
    let origin = Origin::start(HTTP2, move |request| {
        Reply::Now(reply(if request.method() == "PUT" { 201 } else { 200 }, &held))
    });
    let project = Project { origin, ..Project::new() };
    let sandbox = &project.sandbox;
    let server = sandbox.serve(&project.origin, &["--scope=all"]);
    apply(&server, &cluster("shop"), &json!({"properties": {}}));
    sandbox.write("terraform", TERRAFORM);
    sandbox.write("main.tf", BLOCK);
    for (at, (when, answer)) in answers.iter().chain(&[("resource", json!([first]))]).enumerate() {
        sandbox.write(&format!("{at}.when"), when);
        match answer.as_str() {
            Some(error) => sandbox.write(&format!("{at}.error"), error),
            None => sandbox
                .write(&format!("{at}.json"), json!({"resource_changes": answer}).to_string()),
        }
    }
    let mut command = sandbox.command(&["plan", "--terraform=./terraform"]);
    command.args(sandbox.to(&project.origin)).args(arguments);
    let mut child =
        command.stdout(std::fs::File::create(sandbox.path("out")).unwrap()).spawn().unwrap();
    eventually("it has ended", || {
        if sandbox.path("proxy").exists() {
            project.read(&cluster("shop"));
            std::fs::remove_file(sandbox.path("proxy")).unwrap();
        }
        child.try_wait().unwrap().is_some()
    });
    let output = Output::of(&child.wait_with_output().unwrap());
    (Output { out: sandbox.read("out"), ..output }, project.sandbox)
}

fn clean() -> Value {
    json!([with(&left(&[]), json!({"change": {"actions": ["no-op"]}}))])
}

#[test]
fn all_edits_go_together_and_cost_one_further_plan() {
    let (output, sandbox) = run(&["--fix"], left(&["zone", "tier"]), &[("Basic", clean())]);
    assert_eq!(sandbox.read("main.tf"), BLOCK.replace("null", "\"north\"\n  tier = \"Basic\""));
    assert_eq!((output.code, sandbox.read("plans")), (0, "1\n0\n".into()));
    assert!(
        output
            .out
            .contains("fixed      azurerm_thing.it · main.tf:3\n           + zone = \"north\""),
        "{output:?}"
    );
    assert_eq!(sandbox.armtap(&["report"]).code, 0);
}

#[test]
fn without_the_flag_the_same_edit_is_only_shown() {
    let (output, sandbox) = run(&[], left(&["zone"]), &[]);
    assert!(
        output.out.contains("zone = \"north\"")
            && output.out.lines().last().unwrap().contains("plan --fix")
    );
    assert_eq!(sandbox.read("main.tf"), BLOCK);

    let sarif = run(&["--format=sarif"], left(&["zone"]), &[]).0.json();
    let region = json!({"startLine": 3, "startColumn": 10, "endLine": 3, "endColumn": 14});
    assert_eq!(
        sarif["runs"][0]["results"][0]["fixes"][0]["artifactChanges"][0]["replacements"],
        json!([{"deletedRegion": region, "insertedContent": {"text": "\"north\""}}])
    );
}

#[test]
fn an_edit_that_terraform_refuses_is_set_apart_and_tried_in_the_next_way() {
    let error = "Error: no such tier\n\n  on main.tf line 4, in resource \"azurerm_thing\" \"it\":\n   4: HUSH\n";
    let answers =
        [("Basic", json!(error)), ("[tier]", clean()), ("north", json!([left(&["tier"])]))];
    let (output, sandbox) = run(&["--fix", "--format=json"], left(&["zone", "tier"]), &answers);
    let rest = "\"north\"\n\n  lifecycle {\n    ignore_changes = [tier]\n  }";
    assert_eq!((output.code, sandbox.read("main.tf")), (0, BLOCK.replace("null", rest)));
    let finding = &output.json()["findings"][0];
    assert_eq!((&finding["active"], &finding["fix"]["tried"]), (&json!(false), &json!(true)));
    assert_eq!(
        finding["notes"],
        json!([
            "the edit (+ tier = \"Basic\") was taken back, as Terraform refuses it: no such tier"
        ])
    );
}

#[test]
fn an_edit_goes_again_if_the_change_stays_or_another_comes_or_the_plan_fails() {
    let other = change("random_pet.it", "x", json!({"a": 1}), json!({"a": 2}));
    let gained = change("azurerm_thing.it", &cluster("shop"), json!({"a": 1}), json!({"a": 2}));
    for (answer, said, plans) in [
        (json!([left(&["zone"])]), "the plan still has the change", 3),
        (json!([gained]), "the plan would then change a", 3),
        (json!([clean()[0], other]), "would change random_pet.it too", 2),
        (json!("Error: locked"), "the plan failed: locked", 2),
    ] {
        let answers = [("north", answer.clone()), ("[zone]", answer)];
        let (output, sandbox) = run(&["--fix", "--format=json"], left(&["zone"]), &answers);
        assert_eq!((output.code, sandbox.read("main.tf")), (1, BLOCK.into()), "{output:?}");
        let finding = &output.json()["findings"][0];
        assert!(
            finding["fix"]["tried"] == false && finding["notes"].to_string().contains(said),
            "{finding}"
        );
        assert_eq!(sandbox.read("plans").lines().count(), plans);
        assert_eq!(sandbox.armtap(&["report"]).code, 1);
    }
}

#[test]
fn a_change_that_a_replacement_took_along_is_fixed_in_a_further_round() {
    let first = replaced(left(&["zone", "tier"]), json!([["zone"]]));
    let rest = with(&left(&["tier"]), json!({"change": {"after": {"tier": ""}}}));
    let (output, sandbox) = run(&["--fix"], first, &[("Basic", clean()), ("north", json!([rest]))]);
    assert_eq!((output.code, sandbox.read("plans")), (0, "2\n1\n0\n".into()), "{output:?}");
    assert!(output.out.contains("2 fixed findings"), "{output:?}");
}

#[test]
fn no_snippet_reaches_into_a_set() {
    let state =
        |minutes| scenario::properties(json!({"routes": [{"name": "a", "nextHop": minutes}]}));
    let story =
        scenario::Scenario::unknown().reads(&state("old")).sets(&state("ours")).after_minutes(60);
    let story = story
        .reads(&state("theirs"))
        .sets(&state("ours"))
        .after_minutes(60)
        .reads(&state("theirs"));
    for (kind, reference) in
        [("azurerm_route_table", "[route]"), ("azurerm_thing", "[route[0].next_hop]")]
    {
        let sides = |before, after| {
            let [before, after] =
                [before, after].map(|it| json!({"route": [{"name": "a", "next_hop": it}]}));
            change(&format!("{kind}.it"), &story.path, before, after)
        };
        let plan = story.then_plans(&[sides("theirs", "ours")]);
        let plan = plan.having(json!({"resource_drift": [sides("ours", "theirs")]}));
        assert!(plan.snippet().contains(reference), "{}", plan.text());
    }
}

#[test]
fn a_value_that_has_moved_since_it_came_back_is_not_adopted() {
    let state = |zone| scenario::properties(json!({"zone": zone}));
    let story =
        scenario::Scenario::unknown().creates(&scenario::properties(json!({})), &state("north"));
    for (now, is_offered) in [("north", true), ("south", false)] {
        let story = story.clone().reads(&state(now));
        let sides = |before: &str, after: Value| {
            change("azurerm_thing.it", &story.path, json!({"zone": before}), json!({"zone": after}))
        };
        let drift = json!({"resource_drift": [sides("north", now.into())]});
        let plan = story.then_plans(&[sides(now, Value::Null)]).having(drift);
        plan.sandbox.write("main.tf", BLOCK);
        assert_eq!(plan.text().contains("plan --fix"), is_offered, "{}", plan.text());
    }
}
