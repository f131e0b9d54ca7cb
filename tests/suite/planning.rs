//! `armtap plan`, with a script in Terraform's place.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::plan::*;
use crate::support::*;

/// Notes its arguments. `plan` says where its proxy is, and waits for its standard input to end.
const TERRAFORM: &str = r#"#!/bin/sh
echo "$@" >>calls
for last; do :; done
case " $* " in
*" plan "*)
  cp next.json "${last#-out=}"
  ls -ld "$(dirname "${last#-out=}")" >folder
  echo "HUSH in the listing"
  cp "$SSL_CERT_FILE" ca.pem; echo "${HTTPS_PROXY#http://}" >proxy.tmp; mv proxy.tmp proxy
  read -r line
  if [ -e fails ]; then echo "Error: no such variable" >&2; exit 1; fi;;
*) cat "$last";;
esac
"#;

pub struct Project {
    pub sandbox: Sandbox,
    pub origin: Origin,
}

impl Project {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("terraform", TERRAFORM);
        std::fs::set_permissions(sandbox.path("terraform"), PermissionsExt::from_mode(0o755))
            .unwrap();
        std::fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox.write("main.tf", "resource \"azurerm_kubernetes_cluster\" \"shop\" {}\n");
        Self { sandbox, origin: Origin::aks() }
    }

    pub fn start(&self, changes: &[Value], arguments: &[&str]) -> Child {
        self.start_with(json!({"resource_changes": changes}), |command| _ = command.args(arguments))
    }

    /// `plan` is what `terraform show` is to print.
    pub fn start_with(&self, plan: Value, prepare: impl FnOnce(&mut Command)) -> Child {
        let sandbox = &self.sandbox;
        sandbox.write(
            "next.json",
            scenario::with(&json!({"format_version": "1.2"}), plan).to_string(),
        );
        _ = std::fs::remove_file(sandbox.path("proxy"));
        let mut command = sandbox.command(&["plan", "--terraform=./terraform"]);
        prepare(command.args(sandbox.to(&self.origin)).env("TMPDIR", sandbox.path("tmp")));
        let child = command.stdin(Stdio::piped()).spawn().unwrap();
        eventually("the plan has started", || sandbox.path("proxy").exists());
        child
    }

    /// As the plan that is under way.
    pub fn read(&self, id: &str) {
        let proxy = self.sandbox.read("proxy").trim().parse().unwrap();
        azurerm(&Client::new(proxy, &self.sandbox.read("ca.pem")), "GET", id, "");
    }

    /// A plan that reads the resource of its first change.
    pub fn plan(&self, changes: &[Value], arguments: &[&str]) -> Output {
        let child = self.start(changes, arguments);
        self.read(changes[0]["change"]["before"]["id"].as_str().unwrap());
        self.finish(child)
    }

    pub fn finish(&self, child: Child) -> Output {
        let output = Output::of(&child.wait_with_output().unwrap());
        assert_eq!(std::fs::read_dir(self.sandbox.path("tmp")).unwrap().count(), 0);
        output
    }

    fn verdict(&self, change: &Value) -> Vec<String> {
        let report = self.plan(std::slice::from_ref(change), &["--format=json"]).json();
        causes(report["findings"].as_array().unwrap())
    }
}

pub fn azurerm(client: &Client, method: &str, id: &str, body: &str) {
    let request = client.request(method, id).body(whole(body.to_owned())).unwrap();
    let (mut head, body) = request.into_parts();
    head.headers.insert("user-agent", scenario::TERRAFORM.parse().unwrap());
    client.try_send(http::Request::from_parts(head, body)).unwrap();
}

pub fn apply(server: &Server, id: &str, body: &Value) {
    for (method, body) in [("GET", ""), ("PUT", &body.to_string()), ("GET", "")] {
        azurerm(&server.client(), method, id, body);
    }
}

pub fn surge(name: &str, after: Value) -> Value {
    let side =
        |settings| json!({"default_node_pool": [{"name": "system", "upgrade_settings": settings}]});
    let address = format!("azurerm_kubernetes_cluster.{name}");
    change(&address, &cluster(name), side(json!([{"max_surge": "10%"}])), side(after))
}

pub fn without_surge() -> Value {
    json!({"properties": {"agentPoolProfiles": [{"name": "system", "upgradeSettings": {}}]}})
}

#[test]
fn a_plan_goes_into_the_log_so_that_a_clean_one_ends_its_findings_everywhere() {
    let project = Project::new();
    let (sandbox, server) = (&project.sandbox, project.sandbox.serve(&project.origin, &[]));
    apply(&server, &cluster("shop"), &without_surge());
    (0..4).for_each(|_| apply(&server, &cluster("theirs"), &without_surge()));
    let mut looping = surge("shop", json!([]));
    looping["change"]["after"]["note"] = "HUSH-unmarked".into();

    let output = project.plan(&[looping], &[]);
    assert!(
        output.code == 1 && output.out.contains("azurerm_kubernetes_cluster.shop · main.tf:1"),
        "{output:?}"
    );
    // The listing has a value that Terraform would show, and the log does not.
    assert!(
        !output.out.contains("theirs") && output.out.contains(r#"note: null → "HUSH-unmarked""#)
    );
    let ours =
        || server.json("/v1/findings?resource=shop&rule=perpetual-diff")["findings"][0].clone();
    assert_eq!((&ours()["active"], &ours()["client"]["line"]), (&json!(true), &json!(1)));

    let export = sandbox.armtap(&["export"]).out;
    assert!(export.contains(r#""v":2"#) && !export.contains("HUSH"));
    let anonymized = sandbox.armtap(&["export", "--anonymize"]).out;
    assert!(!anonymized.contains("shop") && !anonymized.contains("main.tf"));
    for log in [export, anonymized] {
        let report = sandbox.piped(&["report", "--format=json", "-"], log).json();
        assert!(
            causes(report["findings"].as_array().unwrap())[0].ends_with("maxSurge server-default")
        );
    }

    // Only the first clean plan says that the finding has ended.
    let clean = [surge("shop", json!([{"max_surge": "10%"}]))];
    let outputs = [(); 2].map(|()| project.plan(&clean, &[]));
    assert_eq!(outputs.map(|it| (it.code, it.out.contains("ended"))), [(0, true), (0, false)]);
    assert_eq!(ours()["ended"], "clean-plan");
    assert!(text(&server.get("/")).contains("(ended: a later plan is clean)"));
    assert_eq!(
        ["shop", "theirs"]
            .map(|name| sandbox.armtap(&["report", "--resource", &cluster(name)]).code),
        [0, 1]
    );
}

#[test]
fn a_change_that_was_planned_applied_and_planned_again_needs_no_field() {
    let project = Project::new();
    let server = project.sandbox.serve(&project.origin, &[]);
    let colour = change(
        "azurerm_thing.it",
        &cluster("shop"),
        json!({"colour": "red"}),
        json!({"colour": "blue"}),
    );
    apply(&server, &cluster("shop"), &json!({"tags": {"n": "1"}}));
    for _ in 0..2 {
        assert_eq!(project.verdict(&colour), [""; 0]);
    }
    // This write is for something that the plan did not have.
    apply(&server, &cluster("shop"), &json!({"tags": {"n": "2"}}));
    assert_eq!(project.verdict(&colour), [""; 0]);
    apply(&server, &cluster("shop"), &json!({"tags": {"n": "2"}}));
    for _ in 0..2 {
        assert_eq!(project.verdict(&colour), ["error colour"]);
    }

    // It goes on under a new address, and through a plan that replaces the resource on request.
    let moved = scenario::with(&colour, json!({"address": "azurerm_thing.new", "name": "new"}));
    let asked = scenario::with(
        &replaced(moved.clone(), Value::Null),
        json!({"action_reason": "replace_by_request"}),
    );
    for change in [&moved, &asked, &moved] {
        assert_eq!(project.verdict(change), ["error colour"]);
    }
    let findings = project.sandbox.findings(&[]);
    assert_eq!(
        (findings.len(), &findings[0]["client"]["address"]),
        (1, &json!("azurerm_thing.new"))
    );
}

#[test]
fn an_apply_outside_the_scope_proves_nothing_unless_a_plan_before_it_had_the_change() {
    let project = Project::new();
    let server = project.sandbox.serve(&project.origin, &[]);
    let id = format!("{GROUP}/providers/Microsoft.Network/virtualNetworks/hub");
    let [before, after] = ["a", "b"].map(|it| json!({"tags": {"owner": it}}));
    let edit = change("azurerm_virtual_network.hub", &id, before.clone(), after);
    apply(&server, &id, &before);
    for output in [(); 2].map(|()| project.plan(std::slice::from_ref(&edit), &["--fail-on=note"])) {
        let text = output.out.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(output.code == 0 && text.contains("· new armtap cannot tell"), "{output:?}");
        assert!(text.contains("`armtap apply` settles that"));
    }
    apply(&server, &id, &before);
    assert_eq!(project.verdict(&edit), ["error tags.owner"]);

    azurerm(&server.client(), "DELETE", &id, "");
    assert_eq!(project.sandbox.findings(&[])[0]["ended"], "deleted");
}

#[test]
fn a_plan_keeps_the_bodies_of_every_type_unless_the_scope_is_given() {
    let id = format!("{GROUP}/providers/Microsoft.Network/virtualNetworks/hub");
    let kept = [&[][..], &["--scope=aks"]].map(|arguments| {
        let project = Project::new();
        let _server = project.sandbox.serve(&project.origin, &[]);
        project
            .plan(&[change("azurerm_virtual_network.hub", &id, json!({}), json!({}))], arguments);
        project.sandbox.exported()[0]["response"]["body"].is_object()
    });
    assert_eq!(kept, [true, false]);
}

#[test]
fn a_replacement_that_was_meant_counts_towards_no_loop() {
    let project = Project::new();
    let server = project.sandbox.serve(&project.origin, &[]);
    let same = surge("shop", json!([{"max_surge": "10%"}]));
    let asked = scenario::with(
        &replaced(same, Value::Null),
        json!({"action_reason": "replace_by_request"}),
    );
    let replace = || {
        azurerm(&server.client(), "DELETE", &cluster("shop"), "");
        apply(&server, &cluster("shop"), &without_surge());
    };
    apply(&server, &cluster("shop"), &without_surge());
    for _ in 0..2 {
        project.plan(std::slice::from_ref(&asked), &[]);
        replace();
    }
    assert_eq!(project.sandbox.findings(&[]), [Value::Null; 0]);
    replace();
    assert_eq!(project.sandbox.findings(&[])[0]["rule"], "recreate-loop");
}

#[test]
fn terraform_gets_the_users_arguments_and_a_private_file_that_is_gone_on_every_way_out() {
    let (project, clean) = (Project::new(), [surge("shop", json!([{"max_surge": "10%"}]))]);
    let sandbox = &project.sandbox;
    assert_eq!(project.plan(&clean, &["--", "-var", "a=b", "-chdir=.", "-json"]).code, 0);
    let calls = sandbox.read("calls");
    assert!(
        calls.starts_with("-chdir=. plan -var a=b -input=false")
            && calls.contains("\n-chdir=. show -var a=b -json /"),
        "{calls}"
    );
    assert!(calls.lines().count() == 2 && sandbox.read("folder").starts_with("drwx------"));
    project.plan(&clean, &["--", "-out", "mine"]);
    assert!(sandbox.path("mine").exists());

    project
        .finish(project.start(&clean, &[]))
        .expect(3, "read nothing from Azure through the proxy");
    project.plan(&clean, &["--", "-refresh-only"]).expect(3, "was not judged");
    let mut stopped = project.start(&clean, &[]);
    let _input = stopped.stdin.take();
    signal(&stopped, Signal::TERM);
    project.finish(stopped).expect(2, "it failed with status 143");
    sandbox.write("fails", "");
    project.plan(&clean, &[]).expect(2, "Error: no such variable");
    sandbox
        .armtap(&["plan", "--terraform=./missing"])
        .expect(2, "name the program with --terraform");
}

#[test]
fn a_plan_that_compares_nothing_with_azure_is_not_clean_and_ends_no_finding() {
    let project = Project::new();
    let (sandbox, server) = (&project.sandbox, project.sandbox.serve(&project.origin, &[]));
    apply(&server, &cluster("shop"), &without_surge());
    assert_eq!(project.plan(&[surge("shop", json!([]))], &[]).code, 1);

    let clean = json!({"resource_changes": [surge("shop", json!([{"max_surge": "10%"}]))]});
    let state = json!({"values": {"root_module": {"child_modules": [{"resources": [{"mode": "managed"}]}]}}});
    let cases = [
        (json!({"planned_values": {}, "prior_state": state}), ("UNUSED", ""), true),
        (json!({"planned_values": {}}), ("TF_CLI_ARGS_plan", "-lock=false '--refresh-only'"), true),
        (clean.clone(), ("TF_CLI_ARGS", "-refresh=false"), true),
        (clean.clone(), ("UNUSED", ""), false),
    ];
    for (plan, (name, value), reads) in cases {
        let child = project.start_with(plan, |command| _ = command.env(name, value));
        if reads {
            project.read(&cluster("shop"));
        }
        let output = project.finish(child);
        output.expect(3, "the plan was not judged");
        assert!(!output.out.contains("clean") && !output.out.contains("No findings"), "{output:?}");
        assert_eq!(sandbox.armtap(&["report"]).code, 1, "{name}");
    }

    let child = project.start_with(clean, |command| {
        command.env("TF_CLI_ARGS", "-refresh=false").args(["--", "-refresh"]);
    });
    project.read(&cluster("shop"));
    assert!(project.finish(child).out.contains("The plan is clean"));
}

#[test]
fn a_plan_that_forgets_imports_or_moves_a_resource_lists_that() {
    let (project, kept) = (Project::new(), surge("shop", json!([{"max_surge": "10%"}])));
    for (patch, listed) in [
        (
            json!({"change": {"actions": ["forget"], "after": null}}),
            "forget   azurerm_kubernetes_cluster.shop",
        ),
        (json!({"change": {"importing": {"id": "x"}}}), "imports it"),
        (
            json!({"previous_address": "azurerm_kubernetes_cluster.old"}),
            "moves it from azurerm_kubernetes_cluster.old",
        ),
    ] {
        let output = project.plan(&[scenario::with(&kept, patch)], &[]);
        assert!(output.code == 0 && output.out.contains(listed), "{output:?}");
        assert!(!output.out.contains("clean") && !output.out.contains("destroys"), "{output:?}");
    }
    let plans = project.sandbox.exported().into_iter().filter(|it| it["plan"].is_object());
    assert_eq!(plans.map(|it| it["v"].clone()).collect::<Value>(), json!([3, 3, 3]));
}

#[test]
fn a_signal_stops_a_plan_that_terraform_has_finished() {
    let project = Project::new();
    // Its listing does not fit into the pipe, which is not read.
    let many: Vec<_> = (0..2000).map(|n| surge(&format!("c{n}"), json!([]))).collect();
    for stop in [Signal::TERM, Signal::INT] {
        let mut child = project.start(&many, &["--format=json"]);
        project.read(&cluster("c0"));
        drop(child.stdin.take());
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        signal(&child, stop);
        eventually("it has stopped", || child.try_wait().unwrap().is_some());
        project.finish(child).expect(3, "it was interrupted");
    }
}
