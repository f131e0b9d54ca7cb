//! `armtap apply`, with a script in Terraform's place.

use std::io::Write;
use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::planning::{Project, azurerm, surge, without_surge};
use crate::support::net::*;
use crate::support::plan::*;
use crate::support::scenario::with;
use crate::support::*;

/// Notes its arguments. Each step but `show` waits for a file that has its exit status.
const TERRAFORM: &str = r#"#!/bin/sh
echo "$*$TF_CLI_ARGS$TF_CLI_ARGS_plan$TF_CLI_ARGS_apply" | sed 's|/[^ =]*/||g' >>calls
for last; do case $last in -var-file=*.json) cp "${last#*=}" variables.json;; esac; done
case " $* " in
*" show "*)
  case "$*" in *-var*) [ -e is-tofu ] || exit 1;; esac
  exec cat "$last";;
*" plan "*)
  step=first; [ -e applied.json ] && step=second
  cp $step.json "${last#-out=}"
  printf 'Refreshing state\nTerraform will perform the following actions:\n  HUSH\n';;
*) step=apply; cp "$last" applied.json; echo "Apply complete";;
esac
cp "$SSL_CERT_FILE" ca.pem; echo "${HTTPS_PROXY#http://}" >proxy; touch $step.waits
while [ ! -s $step.status ]; do sleep 0.02; done
exit "$(cat $step.status)"
"#;

struct Apply {
    project: Project,
    child: Child,
}

impl Apply {
    /// `plans` are what `terraform show` is to print before the apply, and after it.
    fn start(plans: [Value; 2], arguments: &[&str]) -> Self {
        Self::start_in(Project::new(), plans, &[], arguments)
    }

    fn start_in(
        project: Project,
        plans: [Value; 2],
        variables: &[(&str, &str)],
        arguments: &[&str],
    ) -> Self {
        let sandbox = &project.sandbox;
        sandbox.write("terraform", TERRAFORM);
        for (file, plan) in ["first.json", "second.json"].into_iter().zip(plans) {
            sandbox.write(file, with(&json!({"format_version": "1.2"}), plan).to_string());
        }
        for step in ["first", "apply", "second"] {
            for file in [format!("{step}.waits"), format!("{step}.status"), "applied.json".into()] {
                _ = std::fs::remove_file(sandbox.path(&file));
            }
        }
        let mut command = sandbox.command(&["apply", "--terraform=./terraform"]);
        command.args(sandbox.to(&project.origin)).args(arguments).envs(variables.iter().copied());
        let child = command.env("TMPDIR", sandbox.path("tmp")).stdin(Stdio::piped()).spawn();
        Self { child: child.unwrap(), project }
    }

    /// Waits for a step, makes its requests, and lets it end.
    fn step(self, name: &str, status: u8, requests: impl FnOnce(&Client)) -> Self {
        let sandbox = &self.project.sandbox;
        eventually(name, || sandbox.path(&format!("{name}.waits")).exists());
        let proxy = sandbox.read("proxy").trim().parse().unwrap();
        requests(&Client::new(proxy, &sandbox.read("ca.pem")));
        sandbox.write(&format!("{name}.status"), status.to_string());
        self
    }

    fn plans(self, name: &str) -> Self {
        self.step(name, 0, |client| azurerm(client, "GET", &cluster("shop"), ""))
    }

    fn writes(self, body: &Value) -> Self {
        self.step("apply", 0, |client| {
            azurerm(client, "PUT", &cluster("shop"), &body.to_string());
            azurerm(client, "GET", &cluster("shop"), "");
        })
    }

    fn runs(self, body: &Value) -> (Output, Project) {
        self.plans("first").writes(body).plans("second").finish()
    }

    fn finish(self) -> (Output, Project) {
        (self.project.finish(self.child), self.project)
    }
}

fn of(changes: &[Value]) -> Value {
    json!({"resource_changes": changes})
}

fn creation() -> Value {
    let settled = surge("shop", json!([{"max_surge": "10%"}]));
    with(&settled, json!({"change": {"actions": ["create"], "before": null}}))
}

fn settled() -> Value {
    of(&[surge("shop", json!([{"max_surge": "10%"}]))])
}

fn calls(project: &Project) -> Vec<String> {
    project.sandbox.read("calls").lines().map(str::to_owned).collect()
}

#[test]
fn it_applies_the_plan_that_it_made_and_fails_on_what_is_left() {
    let plans = [of(&[creation()]), of(&[surge("shop", json!([]))])];
    let (output, project) =
        Apply::start(plans, &["--format=json", "--", "-auto-approve"]).runs(&without_surge());
    let report = output.json();
    assert_eq!((output.code, &report["plan"][0]["verdict"]), (1, &json!("came-back")));
    assert!(causes(report["findings"].as_array().unwrap())[0].ends_with("server-default"));
    assert_eq!(project.sandbox.read("applied.json"), project.sandbox.read("first.json"));
    for said in ["Refreshing state", "create azurerm_kubernetes_cluster.shop", "Apply complete"] {
        assert!(output.err.contains(said) && !output.err.contains("HUSH"), "{output:?}");
    }
    assert_eq!(project.sandbox.armtap(&["report"]).code, 1);

    // The apply that has the fix in it ends the finding, and has no need of a second plan.
    let fixed = Apply::start_in(project, [settled(), settled()], &[], &[]).plans("first");
    let (output, project) = fixed.step("apply", 0, |_| {}).finish();
    assert!(
        output.code == 0 && output.out.contains("(ended: a later plan is clean)"),
        "{output:?}"
    );
    assert!(!project.sandbox.path("second.waits").exists());
}

#[test]
fn each_step_gets_the_arguments_that_it_takes() {
    let variables = json!({
        "variables": {"asked": {"value": ["a"]}, "other": {"value": 1}},
        "configuration": {"root_module": {"variables": {"asked": {}, "other": {"default": 1}}}},
    });
    let given =
        "-- -var a=b -replace x.y -target=x.y -refresh=false -backup=- --working-dir . -chdir=.";
    let implied =
        [("TF_CLI_ARGS_apply", "-auto-approve -lock=false"), ("TF_CLI_ARGS_plan", "-destroy")];
    for (version, program, to_show, to_apply) in [
        ("1.9.8", "is-terraform", "", ""),
        ("1.10.3", "is-terraform", "", "-var a=b "),
        ("1.9.1", "is-tofu", "-var a=b ", "-var a=b "),
    ] {
        let project = Project::new();
        project.sandbox.write(program, "");
        let first = with(
            &with(&of(&[creation()]), variables.clone()),
            json!({"terraform_version": version}),
        );
        let apply = Apply::start_in(
            project,
            [first, settled()],
            &implied,
            &Vec::from_iter(given.split(' ')),
        );
        let (output, project) = apply.runs(&without_surge());
        output.expect(0, "plan again");
        let mut calls = calls(&project);
        calls.drain(1..usize::from(to_show.is_empty()) + 1);
        let expected = [
            "plan -lock=false -var a=b -replace x.y -target=x.y -refresh=false --working-dir . -detailed-exitcode=false -out=tfplan".into(),
            format!("show {to_show}--working-dir . -json tfplan"),
            format!("apply -lock=false {to_apply}-backup=- --working-dir . tfplan"),
            "plan -var-file=applied.tfvars.json -lock=false -var a=b -target=x.y --working-dir . -input=false -detailed-exitcode=false -out=second".into(),
            format!("show {to_show}--working-dir . -json second"),
        ];
        assert_eq!(calls, expected.map(|call| format!("-chdir=. {call}")));
        assert_eq!(project.sandbox.read("variables.json"), r#"{"asked":["a"]}"#);
    }
}

#[test]
fn nothing_is_applied_without_a_yes_or_after_a_signal() {
    let start = |arguments: &[&str]| Apply::start([of(&[creation()]), settled()], arguments);
    let answers = |answer: &str, arguments: &[&str]| {
        let mut apply = start(arguments);
        apply.child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        apply
    };
    let refused = |apply: Apply, message| {
        let (output, project) = apply.finish();
        output.expect(2, message);
        assert!(
            output.err.contains("nothing was applied")
                && !project.sandbox.path("applied.json").exists()
        );
    };
    refused(answers("y\n", &[]).plans("first"), "was not approved");
    refused(answers("", &[]).plans("first"), "input ended");
    refused(answers("yes\n", &["--", "-input=false"]).plans("first"), "input is off");
    refused(answers("", &["--", "-auto-approve=false"]).plans("first"), "input ended");
    refused(start(&["--", "-auto-approve"]).step("first", 1, |_| {}), "failed with status 1");
    refused(start(&["--", "one", "two"]), "one saved plan");

    let mut asking = start(&[]).plans("first");
    let _open = asking.child.stdin.take();
    eventually("it asks", || {
        asking.project.sandbox.exported().iter().any(|it| it["plan"].is_object())
    });
    signal(&asking.child, Signal::INT);
    refused(asking, "interrupted");

    assert_eq!(answers("yes\r\n", &[]).runs(&without_surge()).0.code, 0);
}

#[test]
fn a_saved_plan_is_planned_again_as_it_was_made_and_only_its_resources_are_judged() {
    let other = change("azurerm_thing.other", &cluster("other"), json!({"a": 1}), json!({"a": 2}));
    let left = of(&[surge("shop", json!([{"max_surge": "10%"}])), other]);
    let destruction =
        with(&surge("shop", json!([])), json!({"change": {"actions": ["delete"], "after": null}}));
    for (first, code, is_destruction) in [
        (with(&of(&[creation()]), json!({"complete": false})), 0, false),
        (with(&of(&[creation()]), json!({"complete": true})), 1, false),
        (
            of(&[with(
                &destruction,
                json!({"action_reason": "delete_because_no_resource_config"}),
            )]),
            0,
            false,
        ),
        (of(&[destruction]), 0, true),
    ] {
        let first = with(&first, json!({"variables": {"v": {"value": "x"}}}));
        let apply = Apply::start([first, left.clone()], &["--", "first.json"]);
        let (output, project) = apply.writes(&without_surge()).plans("second").finish();
        assert_eq!(output.code, code, "{output:?}");
        assert_eq!(calls(&project)[..2], ["show -json first.json", "apply first.json"]);
        assert_eq!(calls(&project)[2].contains("-destroy"), is_destruction);
        assert_eq!(project.sandbox.read("variables.json"), r#"{"v":"x"}"#);
    }
}

#[test]
fn any_change_to_azure_that_is_left_fails_unless_it_is_ignored() {
    let secret = |kind: &str| {
        let [before, after] = ["a", "b"].map(|it| json!({"content_type": it}));
        with(
            &change("azurerm_x.it", "https://vault.example/it", before, after),
            json!({"address": format!("{kind}.it"), "type": kind}),
        )
    };
    for (left, ignore, code) in [
        (secret("azurerm_key_vault_secret"), "", 1),
        (secret("azurerm_key_vault_secret"), "[[ignore]]\npath = 'content_type'", 0),
        (secret("random_password"), "", 0),
        (
            with(
                &secret("azapi_resource"),
                json!({"change": {"actions": ["create"], "before": null}}),
            ),
            "",
            1,
        ),
    ] {
        let project = Project::new();
        project.sandbox.write("armtap.toml", ignore);
        let plans = [of(&[creation()]), of(std::slice::from_ref(&left))];
        let (output, _) =
            Apply::start_in(project, plans, &[], &["--", "-auto-approve"]).runs(&without_surge());
        assert!(
            output.code == code && output.out.contains(left["address"].as_str().unwrap()),
            "{output:?}"
        );
    }
}

#[test]
fn a_failed_apply_names_the_write_that_azure_refused_and_the_next_plan_does_too() {
    let error = json!({"error": {"code": "QuotaExceeded", "message": "No cores are left."}});
    let origin = Origin::start(HTTP2, move |request| {
        Reply::Now(if request.method() == "PUT" {
            reply(400, &error)
        } else {
            reply(404, &json!({}))
        })
    });
    let new = with(
        &creation(),
        json!({"change": {"after": {"name": "shop", "resource_group_name": "shop-rg"}}}),
    );
    let plans = || [of(std::slice::from_ref(&new)), settled()];
    let project = Project { origin, ..Project::new() };
    let apply = Apply::start_in(project, plans(), &[], &["--", "-auto-approve"]).plans("first");
    let (output, project) =
        apply.step("apply", 1, |client| azurerm(client, "PUT", &cluster("shop"), "{}")).finish();
    output.expect(2, "apply: it failed with status 1");
    for said in ["Azure refused this PUT: 400 QuotaExceeded", "shop-rg/shop", "No cores are left."]
    {
        assert!(output.out.contains(said), "{output:?}");
    }
    let (output, _) = Apply::start_in(project, plans(), &[], &[]).plans("first").finish();
    assert!(
        output.err.contains("main.tf:1 · refused") && output.err.contains("No cores"),
        "{output:?}"
    );
}

#[test]
fn an_apply_that_stopped_half_way_proves_nothing() {
    let colour = change(
        "azurerm_thing.it",
        &cluster("shop"),
        json!({"colour": "red"}),
        json!({"colour": "blue"}),
    );
    let plans = || [of(std::slice::from_ref(&colour)), settled()];
    let apply = Apply::start(plans(), &["--", "-auto-approve"]).plans("first");
    let (_, project) =
        apply.step("apply", 1, |client| azurerm(client, "PUT", &cluster("shop"), "{}")).finish();
    let (output, _) = Apply::start_in(project, plans(), &[], &[]).plans("first").finish();
    assert!(output.err.contains("azurerm_thing.it · new"), "{output:?}");
}

#[test]
fn a_text_that_the_plan_did_not_have_is_hashed_in_the_write_and_wherever_it_comes_back() {
    let new = with(
        &creation(),
        json!({"change": {"after": {"note": "in the plan"}, "after_unknown": {"tags": true}}}),
    );
    let body = json!({"tags": {"agent": "HUSH-late"}, "properties": {
        "note": "in the plan", "tier": "Standard", "subnet": cluster("other"), "joined": "key=HUSH-late;",
    }});
    let apply = Apply::start([of(&[new]), settled()], &["--", "-auto-approve"]).plans("first");
    let (output, project) = apply.writes(&body).step("second", 1, |_| {}).finish();
    output.expect(2, "the apply succeeded, but whether it lasts is not known");
    let entries = project.sandbox.exported();
    let sent = &entries.iter().find(|it| it["method"] == "PUT").unwrap()["request"]["body"];
    for kept in ["note", "tier", "subnet"] {
        assert_eq!(sent["properties"][kept], body["properties"][kept]);
    }
    assert!(!json!(entries).to_string().contains("HUSH"));
}

#[test]
fn a_value_that_differs_from_plan_to_plan_is_not_the_providers_fault() {
    let stamp = |before: &str, after: &str| {
        let [before, after] = [before, after].map(|it| json!({"tags": {"at": it}}));
        of(&[change("azurerm_thing.it", &cluster("shop"), before, after)])
    };
    for (again, cause) in [("three", "unstable"), ("two", "never-sent")] {
        let sent = if again == "two" { "one" } else { "two" };
        let apply = Apply::start(
            [stamp("one", "two"), stamp(sent, again)],
            &["--format=json", "--", "-auto-approve"],
        );
        let report = apply.runs(&json!({"tags": {"at": sent}})).0.json();
        assert_eq!(
            causes(report["findings"].as_array().unwrap()),
            [format!("error tags.at tags.at {cause}")]
        );
    }
}

#[test]
fn a_child_that_went_with_its_replaced_parent_is_not_blamed_on_somebody_else() {
    let parent = change("azurerm_thing.parent", &cluster("shop"), json!({"a": 1}), json!({"a": 2}));
    let settled =
        change("azurerm_thing.parent", &cluster("shop"), json!({"a": 2}), json!({"a": 2}));
    let id = format!("{}/maintenanceConfigurations/default", cluster("shop"));
    let child = change("azurerm_thing.child", &id, json!({}), json!({}));
    let gone = with(&child, json!({"change": {"actions": ["delete"], "after": null}}));
    let created = json!({"change": {"actions": ["create"], "before": null, "after": {"id": null}}});
    let first = of(&[replaced(parent, json!([["a"]])), child.clone()]);
    let second = with(&of(&[settled, with(&child, created)]), json!({"resource_drift": [gone]}));
    let (output, _) = Apply::start([first, second], &["--", "-auto-approve"]).runs(&json!({}));
    let said = output.out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        output.code == 1
            && said.contains("the apply replaced azurerm_thing.parent, which took this"),
        "{output:?}"
    );
}

#[test]
fn the_last_line_counts_only_this_apply_and_a_page_shows_a_finding_that_has_no_id() {
    let plans = [of(&[creation()]), settled()];
    let (_, project) = Apply::start(plans.clone(), &["--", "-auto-approve"]).runs(&without_surge());
    let again = Apply::start_in(project, plans, &[], &["--", "-auto-approve"]);
    let (output, project) = again.runs(&without_surge());
    assert!(output.out.contains("in 1 write and 3 other"), "{output:?}");

    let [before, after] = ["a", "b"].map(|it| json!({"content_type": it}));
    let left = change("azurerm_key_vault_secret.it", "https://vault.example/it", before, after);
    let plans = [of(std::slice::from_ref(&left)), of(&[left])];
    let page = Apply::start_in(project, plans, &[], &["--format=html", "--", "-auto-approve"]);
    let (output, _) = page.runs(&without_surge());
    assert!(output.code == 1 && output.out.contains("perpetual-diff"), "{output:?}");
}

#[test]
fn a_value_that_the_provider_sends_though_it_is_left_out_is_to_be_written_down() {
    let (project, mut body) = (Project::new(), without_surge());
    body["properties"]["agentPoolProfiles"][0]["upgradeSettings"]["maxSurge"] = "10%".into();
    let plans = [(); 2].map(|()| of(&[surge("shop", json!([]))]));
    let apply = Apply::start_in(project, plans, &[], &["--", "-auto-approve"]);
    let (output, _) = apply.runs(&body);
    assert!(
        output.out.contains("does not remove it") && output.out.contains(r#"max_surge = "10%""#),
        "{output:?}"
    );
}

#[test]
fn a_sensitive_map_names_the_entry_that_azure_added_and_no_value() {
    let sent = json!({"tags": {"token": "HUSH-one"}});
    let held = with(&sent, json!({"tags": {"Owner": "policy"}}));
    let masks = json!({"before_sensitive": {"tags": true}, "after_sensitive": {"tags": true}});
    let update = change("azurerm_thing.it", &cluster("shop"), held.clone(), sent.clone());
    let plans = [(); 2].map(|()| of(&[with(&update, json!({"change": masks}))]));
    let origin = Origin::start(HTTP2, move |_| Reply::Now(reply(200, &held)));
    let project = Project { origin, ..Project::new() };
    let apply = Apply::start_in(project, plans, &[], &["--format=json", "--", "-auto-approve"]);
    let (output, _) = apply.runs(&sent);
    let found = causes(output.json()["findings"].as_array().unwrap());
    assert!(found[0].ends_with("tags.Owner added-by-azure"), "{found:?}");
    assert!(!format!("{output:?}").contains("HUSH"));
}

#[test]
fn what_azure_rewrites_at_once_is_no_drift_though_the_state_has_what_was_sent() {
    let body = |list: Value| json!({"properties": {"ipAddresses": list}});
    let (ours, theirs) = (json!(["10.0.0.1"]), json!(["10.0.0.1", "10.0.0.9"]));
    // The provider may also translate the values, so that no field is found for them.
    for (held, cause) in
        [(theirs.clone(), "member-added-by-server"), (json!([1, 9]), "unexplained")]
    {
        let sides = |before: &Value, after: &Value| {
            change(
                "azurerm_thing.it",
                &cluster("shop"),
                json!({"cidrs": before}),
                json!({"cidrs": after}),
            )
        };
        let second =
            with(&of(&[sides(&theirs, &ours)]), json!({"resource_drift": [sides(&ours, &theirs)]}));
        let origin = Origin::start(HTTP2, move |_| Reply::Now(reply(200, &body(held.clone()))));
        let plans = [of(&[sides(&json!([]), &ours)]), second];
        let project = Project { origin, ..Project::new() };
        let apply = Apply::start_in(project, plans, &[], &["--format=json", "--", "-auto-approve"]);
        let report = apply.runs(&body(ours.clone())).0.json();
        assert_eq!(report["findings"][0]["suspects"][0]["cause"], cause);
    }
}
