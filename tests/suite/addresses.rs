//! Terraform's names in place of Azure's, and exports of a part of a log that has plans.

use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::scenario::*;
use crate::support::*;

const AKS: &str = "module.eu.azurerm_kubernetes_cluster.Main";

fn document(system: u32, gpu: u32, tier: &str, surge: Value) -> Value {
    let pools = json!([
        {"name": "system", "mode": "System", "count": system, "upgradeSettings": surge},
        {"name": "gpu", "mode": "User", "count": gpu},
    ]);
    with(&properties(json!({"agentPoolProfiles": pools})), json!({"sku": {"tier": tier}}))
}

/// Two applies, and three hours later a plan in which `max_surge` has come back.
fn logged() -> (Sandbox, String) {
    let held = |system, gpu, tier| document(system, gpu, tier, json!({"maxSurge": "10%"}));
    let story = Scenario::aks()
        .creates(&document(1, 1, "Free", json!({})), &held(1, 1, "Free"))
        .puts(&document(2, 5, "Standard", json!({})), &held(2, 5, "Standard"))
        .after_minutes(180)
        .reads(&held(2, 5, "Standard"));
    let time = story.entries.last().unwrap()["startedDateTime"].as_str().unwrap().to_owned();
    let planned =
        |address: &str, id: String| json!({"address": address, "tool": "azurerm", "id": id});
    let surge = json!({"path": "default_node_pool[0].upgrade_settings[0].max_surge", "within": "system", "before": "10%"});
    let resources = [
        with(&planned(AKS, story.path.clone()), json!({"action": "update", "attributes": [surge]})),
        planned(
            "azurerm_kubernetes_cluster_node_pool.more[\"gpu\"]",
            format!("{}/agentPools/gpu", story.path),
        ),
        planned("azurerm_kubernetes_cluster.spare[0]", cluster("spare-0")),
        planned("azurerm_kubernetes_cluster.spare[1]", cluster("spare-1")),
    ];
    let ended = time.parse::<jiff::Timestamp>().unwrap() + jiff::SignedDuration::from_secs(2);
    let plan =
        json!({"v": 2, "seq": 0, "time": ended, "plan": {"started": time, "resources": resources}});
    let sandbox = Sandbox::new();
    sandbox
        .piped(&["import", "-"], format!("{}{plan}\n", story.armtap(&["export"]).out))
        .expect(0, "imported");
    (sandbox, time)
}

fn paths(blame: &Value) -> Vec<&str> {
    let fields = blame["resources"][0]["fields"].as_array().unwrap();
    fields
        .iter()
        .map(|it| it["path"].as_str().unwrap().trim_start_matches("properties.agentPoolProfiles"))
        .collect()
}

#[test]
fn an_address_stands_for_its_resource() {
    let (sandbox, _) = logged();
    let changes = |name: &str| sandbox.armtap(&["changes", "--resource", name]);
    assert!(changes(AKS).out.contains("sku.tier") && changes(AKS).out == changes("shop-aks").out);
    assert_eq!(changes("azurerm_kubernetes_cluster_node_pool.more").out, changes("gpu").out);
    changes("azurerm_kubernetes_cluster.spare").expect(2, "has 2 instances");
    changes("azurerm_subnet.none").expect(3, "no plan in the log has an id for that address");
    let from_pipe =
        sandbox.piped(&["changes", "--resource", AKS, "-"], sandbox.armtap(&["export"]).out);
    assert_eq!(from_pipe.out, changes(AKS).out);

    let server = sandbox.serve(&Origin::aks(), &[]);
    assert_eq!(
        paths(&server.json(&format!("/v1/blame?resource={AKS}&field=sku_tier"))),
        ["sku.tier"]
    );
    assert!(text(&server.get(&format!("/?resource={AKS}"))).contains("<h2>shop-rg/shop-aks</h2>"));
}

#[test]
fn an_attribute_stands_for_its_field_whether_or_not_a_plan_changes_it() {
    let (sandbox, _) = logged();
    let pool = "azurerm_kubernetes_cluster_node_pool.more[\"gpu\"]";
    for (resource, attribute, expected) in [
        (AKS, "sku_tier", &["sku.tier"][..]),
        (AKS, "default_node_pool.node_count", &["[name=system].count"]),
        ("shop-aks", "default_node_pool[0].node_count", &["[name=system].count"]),
        (pool, "node_count", &["[name=gpu].count"]),
        (AKS, "node_count", &["[name=gpu].count", "[name=system].count"]),
        (AKS, "no_such_thing", &[]),
    ] {
        let blame =
            sandbox.armtap(&["blame", resource, "--field", attribute, "--format=json"]).json();
        assert_eq!(paths(&blame), expected, "{resource} {attribute}");
    }
}

#[test]
fn a_filtered_export_gives_the_same_findings_and_nothing_of_other_resources() {
    let (sandbox, time) = logged();
    let since = format!("--since={time}");
    for (filter, is_wider) in [
        (&["--resource=shop-aks"][..], false),
        (&["--resource=shop-aks", &since], true),
        (&["--resource=system"], true),
        (&["--anonymize", &since], true),
    ] {
        let export = sandbox.armtap(&[&["export"], filter].concat());
        assert_eq!(export.err.contains("outside the filter"), is_wider, "{filter:?}");
        assert!(!export.out.contains("spare"), "{filter:?}");
        let report = sandbox.piped(&["report", "--format=json", "-"], export.out).json();
        let found = verdict(report["findings"].as_array().unwrap());
        assert!(
            found.len() == 1 && found[0].starts_with("error perpetual-diff"),
            "{filter:?}: {found:?}"
        );
    }
    assert_eq!(sandbox.armtap(&["export", &since]).lines().len(), 2);
    sandbox.armtap(&["export", "--format=har"]).expect(0, "HAR has no place for 1 plan");

    let expected = sandbox.armtap(&["export", "--resource=system"]).out;
    assert_eq!(
        text(&sandbox.serve(&Origin::aks(), &[]).get("/v1/export?resource=system")),
        expected
    );
}

#[test]
fn the_export_of_a_resource_that_keeps_being_replaced_has_its_earlier_names() {
    let (named, body) = (|n: usize| cluster(&format!("aks-{n}")), properties(json!({"size": 1})));
    let story = Scenario::aks().at(&named(0)).creates(&body, &body).times(4, |story, n| {
        story.after_minutes(5).at(&named(n)).deletes().at(&named(n + 1)).creates(&body, &body)
    });
    let export = story.armtap(&["export", "--resource=aks-4"]).out;
    let report = Sandbox::new().piped(&["report", "--format=json", "-"], export).json();
    assert!(story.verdict()[0].starts_with("error recreate-loop"));
    assert_eq!(verdict(report["findings"].as_array().unwrap()), story.verdict());
}
