//! The true cause comes first among the mismatches that healthy traffic has, with a fix that fits.

use serde_json::{Value, json};

use crate::support::scenario::*;

/// What a client sends, and what AKS holds, when nothing is wrong.
fn ordinary() -> (Value, Value) {
    let sent = json!({"location": "West Europe", "tags": {}, "properties": {
        "kubernetesVersion": "", "storageProfile": {}, "addonProfiles": {}, "servicePrincipalProfile": {"secret": "hunter2"},
    }});
    let held = json!({"location": "westeurope", "sku": {"name": "Base", "tier": "Free"}, "properties": {
        "kubernetesVersion": "1.33.2", "storageProfile": {"diskCSIDriver": {"enabled": true}}, "fqdn": "x", "supportPlan": "KubernetesOfficial",
        "servicePrincipalProfile": {"clientId": "msi"}, "networkProfile": {"podCidrs": ["10.244.0.0/16"], "dnsServiceIP": "10.0.0.10"},
    }});
    (sent, held)
}

fn diagnose(agent: &'static str, sent: Value, held: Value) -> Value {
    let (usually_sent, usually_held) = ordinary();
    Scenario::aks()
        .by(agent)
        .loops(&with(&sent, usually_sent), &with(&held, usually_held))
        .findings()
        .remove(0)
}

#[test]
fn each_kind_of_cause_outranks_the_noise() {
    let pool = |key: &str, sent: Value, held: Value| {
        let noise = json!({"scaleSetPriority": "Regular", "spotMaxPrice": -1, "osDiskSizeGB": 0});
        (
            with_pool(with(&noise, json!({key: sent}))),
            with_pool(json!({key: held, "osDiskSizeGB": 128})),
            key.to_owned(),
        )
    };
    let cases = [
        (
            "server-default",
            pool(
                "upgradeSettings",
                json!({}),
                json!({"maxUnavailable": "0", "drainTimeoutInMinutes": 30}),
            ),
        ),
        ("not-sent", pool("nodeLabels", json!({"a": "1"}), json!({"a": "1", "team": "blue"}))),
        ("kept-when-emptied", pool("nodeTaints", json!([]), json!(["a=b:NoSchedule"]))),
        ("empty-value-dropped", pool("kubeletConfig", json!({"failSwapOn": false}), Value::Null)),
        ("letter-case", pool("osSKU", json!("azurelinux"), json!("AzureLinux"))),
        ("order", pool("availabilityZones", json!(["2", "1"]), json!(["1", "2"]))),
        ("rewritten", pool("maxPods", json!(300), json!(250))),
        ("not-stored", pool("hostGroupID", json!("group"), Value::Null)),
        ("member-added-by-server", pool("nodeTaints", json!(["a"]), json!(["a", "b"]))),
    ];
    for (cause, (sent, held, key)) in cases {
        let (usually_sent, usually_held) = ordinary();
        let findings = Scenario::aks()
            .by(CAPZ)
            .loops(
                &with(&sent, with(&usually_sent, json!({"location": "westeurope"}))),
                &with(&held, usually_held),
            )
            .findings();
        let first = &findings[0]["suspects"][0];
        assert!(
            first["cause"] == cause && first["path"].as_str().unwrap().contains(&key),
            "{cause}: {first}"
        );
    }
}

#[test]
fn where_nothing_stands_out_it_says_so_and_offers_no_fix() {
    let finding = diagnose(TERRAFORM, json!({}), json!({}));
    assert!(
        finding["notes"].to_string().contains("singles out no field")
            && finding.get("fix").is_none(),
        "{finding}"
    );
}

#[test]
fn the_fix_is_in_the_clients_own_terms_or_else_in_arms() {
    let fix = |agent| {
        diagnose(
            agent,
            with_pool(json!({"upgradeSettings": {}})),
            with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}})),
        )["fix"]
            .clone()
    };
    assert_eq!(
        fix(TERRAFORM)["snippet"],
        "default_node_pool {\n  upgrade_settings {\n    max_surge = \"10%\"\n  }\n}"
    );
    assert_eq!(
        fix(CROSSPLANE)["field"],
        "spec.forProvider.defaultNodePool.upgradeSettings.maxSurge"
    );
    for agent in [CAPZ, AZ] {
        assert_eq!(
            (&fix(agent)["field"], fix(agent).get("snippet")),
            (&json!(crate::support::SURGE), None)
        );
    }
    let further = |settings| with_pool(json!({"mode": "User", "upgradeSettings": settings}));
    assert_eq!(
        diagnose(TERRAFORM, further(json!({})), further(json!({"maxSurge": "10%"})))["fix"]["field"],
        "upgrade_settings.max_surge"
    );
}

#[test]
fn only_a_writer_that_withdrew_its_ranges_is_told_how_to_clear_them() {
    let ranges =
        properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}));
    let fix =
        Scenario::aks().creates(&ranges, &ranges).loops(&properties(json!({})), &ranges).findings()
            [0]["fix"]
            .clone();
    assert!(fix["advice"].as_str().unwrap().contains("opens the API server"));
    let joined = Scenario::aks().loops(&properties(json!({})), &ranges).findings();
    assert!(!joined[0]["fix"].to_string().contains("az aks"));
    assert_eq!(
        fix["snippet"],
        r#"az aks update --subscription 22222222-2222-4222-8222-222222222222 --resource-group shop-rg --name shop-aks --api-server-authorized-ip-ranges="""#
    );
}

#[test]
fn values_from_the_wire_stay_values_in_a_snippet() {
    let finding = diagnose(
        TERRAFORM,
        with_pool(json!({"vmSize": "a"})),
        with_pool(json!({"vmSize": "${file(\"x\")}"})),
    );
    assert!(
        finding["fix"]["snippet"].as_str().unwrap().contains(r#"vm_size = "$${file(\"x\")}""#),
        "{finding}"
    );

    let ranges =
        properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}));
    let story = Scenario::aks()
        .at(&crate::support::cluster("a;b$(c)"))
        .creates(&ranges, &ranges)
        .loops(&properties(json!({})), &ranges);
    assert!(story.findings()[0]["fix"]["snippet"].as_str().unwrap().contains("--name 'a;b$(c)' "));
}

#[test]
fn weak_evidence_still_comes_before_the_servers_own_settings() {
    let unsent = properties(
        json!({"autoUpgradeProfile": {"upgradeChannel": "stable"}, "a": 1, "b": 2, "c": 3}),
    );
    let first = |sent: Value, held: Value| {
        Scenario::aks()
            .by(CAPZ)
            .loops(&with_pool(sent), &with(&with_pool(held), unsent.clone()))
            .findings()[0]["suspects"][0]["path"]
            .clone()
    };
    assert_eq!(
        first(json!({"nodeTaints": []}), json!({})),
        "properties.agentPoolProfiles[name=system].nodeTaints"
    );
    let settings =
        |more: Value| json!({"upgradeSettings": with(&json!({"drainTimeoutInMinutes": 5}), more)});
    assert_eq!(
        first(settings(json!({})), settings(json!({"maxSurge": "33%"}))),
        crate::support::SURGE
    );
}
