//! What `armtap apply` adds to Terraform's own time. A script stands in for Terraform.

use std::fmt::Write;
use std::fs;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::load::{DOCUMENTS, HOST};
use crate::median;
use crate::rig::{ARMTAP, Rig};
use crate::wire::Protocol;

const RESOURCES: usize = 500;
const RUNS: usize = 5;
/// With as many, a resource takes as much of a plan as a real cluster does: about 29 KB.
const SETTINGS: usize = 200;

/// It makes ten requests at a time, as Terraform does, and notes how long each step takes.
const TERRAFORM: &str = r#"#!/bin/sh
set -e
start=$(date +%s%N)
requests() { curl -sSf -Z --parallel-max 10 -K "$1$DIRECT" >/dev/null; }
[ -e applied ] && stage=after || stage=before
case $1 in
  plan) requests reads-$stage;;
  show) cat plan-$stage.json; rm -f applied;;
  apply) requests writes; requests reads-after; touch applied;;
esac
echo $(($(date +%s%N) - start)) >>nanoseconds
"#;

pub fn run() {
    let rig = Rig::start(Protocol::Http2);
    let write = |name: &str, text: String| fs::write(rig.path(name), text).unwrap();
    write("terraform", TERRAFORM.into());
    write("main.tf", include_str!("../../examples/max-surge.tf").into());
    assert!(Command::new("chmod").arg("+x").arg(rig.path("terraform")).status().unwrap().success());
    let direct = format!("cacert origin.pem\n{}\n", rig.connect_to().replace('=', " "));
    for (suffix, options) in [("", ""), ("-direct", &direct)] {
        write(&format!("reads-before{suffix}"), requests("GET", 1, options));
        write(&format!("writes{suffix}"), requests("PUT", 2, options));
        write(&format!("reads-after{suffix}"), requests("GET", 2, options));
    }
    write("plan-before.json", plan(RESOURCES, true));

    // The seconds within Terraform's steps, and those outside them.
    let measure = |command: &mut Command, status: i32| {
        write("nanoseconds", String::new());
        let started = Instant::now();
        let output = command.current_dir(rig.path("")).output().unwrap();
        let all = started.elapsed().as_secs_f64();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        let steps = fs::read_to_string(rig.path("nanoseconds")).unwrap();
        let within: f64 = steps.lines().map(|it| it.parse::<f64>().unwrap() / 1e9).sum();
        (within, all - within)
    };
    for left in [0, RESOURCES] {
        write("plan-after.json", plan(left, false));
        let (mut direct, mut proxied, mut own) = (Vec::new(), Vec::new(), Vec::new());
        for run in 0..RUNS {
            let steps = "for step in plan show apply plan show; do ./terraform $step >shown; done";
            direct.push(
                measure(Command::new("sh").args(["-ec", steps]).env("DIRECT", "-direct"), 0).0,
            );
            let mut armtap = Command::new(ARMTAP);
            armtap.args(["apply", "--terraform=./terraform", "--upstream-ca=origin.pem"]);
            armtap.args([rig.connect_to(), format!("--data-dir=data-{left}-{run}")]);
            let (within, outside) =
                measure(armtap.args(["--", "-auto-approve"]), i32::from(left > 0));
            proxied.push(within);
            own.push(outside);
        }
        let [direct, proxied, own] = [direct, proxied, own].map(median);
        println!(
            "{RESOURCES} resources, {left} left: armtap's own steps {own:.2} s; Terraform's {proxied:.2} s, and {direct:.2} s with no proxy"
        );
    }
}

fn id(n: usize) -> String {
    format!(
        "/subscriptions/22222222-2222-2222-2222-222222222222/resourceGroups/rg-1/providers/Microsoft.ContainerService/managedClusters/aks-{n}"
    )
}

/// One for each resource, as a file of curl's options.
fn requests(method: &str, revision: u8, options: &str) -> String {
    let each = (0..RESOURCES).map(|n| {
        let (name, guid) = (format!("aks-{n}"), format!("0000-0000-0000-{n:012}"));
        let mut text = format!(
            "{options}url https://{HOST}{}?api-version=2025-10-01\nrequest {method}\n",
            id(n)
        );
        let agent = "HashiCorp/go-azure-sdk terraform-provider-azurerm/4.74.0";
        for header in ["x-name: ".to_owned() + &name, format!("x-id: {guid}")] {
            writeln!(text, "header {header:?}").unwrap();
        }
        writeln!(text, "header \"x-revision: {revision}\"\nuser-agent {agent:?}").unwrap();
        if method == "PUT" {
            let body =
                DOCUMENTS.0.replace("@NAME@", &name).replace("@REVISION@", &revision.to_string());
            writeln!(text, "json {:?}", body.replace("@ID@", &guid)).unwrap();
        }
        text
    });
    each.collect::<Vec<_>>().join("next\n")
}

/// The demo's plan for each resource. The first `changing` of them have its change. An edit adds
/// one that no table of names has.
fn plan(changing: usize, is_edited: bool) -> String {
    let mut plan: Value =
        serde_json::from_str(include_str!("../../examples/max-surge-plan.json")).unwrap();
    let (mut changes, mut states) = (Vec::new(), Vec::new());
    for n in 0..RESOURCES {
        let mut resource = plan["resource_changes"][0].clone();
        let address = format!("azurerm_kubernetes_cluster.aks[{n}]");
        resource["address"] = json!(address);
        let change = &mut resource["change"];
        if n >= changing {
            change["actions"] = json!(["no-op"]);
            change["after"] = change["before"].clone();
        }
        for side in ["before", "after"] {
            change[side]["id"] = json!(id(n));
            change[side]["name"] = json!(format!("aks-{n}"));
            change[side]["kube_config_raw"] = json!(format!("the credentials of cluster {n}"));
            change[format!("{side}_sensitive")] = json!({"kube_config_raw": true});
            for setting in 0..SETTINGS {
                change[side][format!("setting_{setting}")] =
                    json!(format!("the value of no. {setting}"));
            }
        }
        if is_edited {
            change["after"]["setting_0"] = json!("a new value");
        }
        let sensitive = &change["before_sensitive"];
        states.push(
            json!({"address": address, "values": change["before"], "sensitive_values": sensitive}),
        );
        changes.push(resource);
    }
    let values = json!({"root_module": {"resources": states}});
    plan["prior_state"] = json!({"values": values});
    plan["planned_values"] = values;
    plan["resource_changes"] = changes.into();
    plan.to_string()
}
