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

fn on(resource_type: &str, agent: &'static str, sent: Value, held: Value) -> String {
    let story = Scenario::of(resource_type).by(agent).loops(&properties(sent), &properties(held));
    grounds(&story.findings()[0])
}

const STORAGE: &str = "Microsoft.Storage/storageAccounts";

#[test]
fn the_facts_of_any_type_clear_what_only_azure_sets_and_what_no_read_shows() {
    let held = json!({"mode": "Auto", "outboundIpAddresses": ["192.0.2.1"]});
    let app = "Microsoft.App/containerApps";
    assert_eq!(
        on(app, PULUMI, json!({"mode": "auto"}), held),
        "sure: properties.mode letter-case respelt"
    );
    let sent = json!({"createMode": "Default", "administratorLoginPassword": "hunter2"});
    assert_eq!(
        on("Microsoft.DBforMySQL/flexibleServers", PULUMI, sent, json!({})),
        "unsure: properties.administratorLoginPassword never-returned write-only"
    );
}

#[test]
fn it_is_sure_only_with_a_margin_and_lists_what_is_level() {
    let story = Scenario::of(STORAGE).by(AZAPI).loops(
        &properties(json!({"b": "one", "a": "one"})),
        &properties(json!({"b": "two", "a": "two"})),
    );
    let finding = &story.findings()[0];
    assert_eq!(grounds(finding), "unsure: properties.a rewritten rewritten");
    assert_eq!(
        (&finding["suspects"][1]["path"], finding.get("fix")),
        (&json!("properties.b"), None)
    );
    assert!(
        story.text().contains("cannot tell the cause") && story.text().contains("`armtap plan`")
    );

    let (sent, held) = (json!({"a": "x", "b": "x"}), json!({"a": "X", "b": "y"}));
    assert_eq!(on(STORAGE, AZAPI, sent, held), "unsure: properties.b rewritten rewritten");
}

#[test]
fn a_field_that_is_not_sent_decides_only_if_it_is_the_one_difference_on_a_known_type() {
    let unsent = |resource_type, held| on(resource_type, AZAPI, json!({}), held);
    assert_eq!(unsent(STORAGE, json!({"a": "x"})), "sure: properties.a not-sent not-sent");
    assert!(unsent(STORAGE, json!({"a": true, "b": "y"})).starts_with("unsure: properties.b"));
    assert!(unsent("Some.Provider/things", json!({"a": "x"})).starts_with("unsure"));
}

#[test]
fn the_same_meaning_in_another_form_comes_first_and_is_not_sure() {
    let id = format!("{}/providers/A.B/things/t", crate::support::GROUP);
    for (sent, held) in [
        ("orders", "/orders"),
        ("6", "6.0"),
        ("PT24H", "P1D"),
        ("t", &id),
        (r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#),
    ] {
        let found = on(STORAGE, AZAPI, json!({"x": sent}), json!({"x": held, "other": 1}));
        assert_eq!(found, "unsure: properties.x another-form same-meaning", "{sent}");
    }
}

#[test]
fn what_a_client_overlooks_is_no_cause() {
    let zones = |zones: [&str; 2]| with_pool(json!({"availabilityZones": zones}));
    let sku = |sku: &str| properties(json!({"networkProfile": {"loadBalancerSku": sku}}));
    for (sent, held) in [(zones(["1", "2"]), zones(["2", "1"])), (sku("standard"), sku("Standard"))]
    {
        for agent in [TERRAFORM, CROSSPLANE] {
            let found = grounds(&Scenario::aks().by(agent).loops(&sent, &held).findings()[0]);
            assert!(found.starts_with("unsure") && found.ends_with("overlooked"), "{found}");
        }
    }
}

#[test]
fn one_observation_has_three_causes_by_its_history() {
    let (bare, tagged) =
        (properties(json!({})), with(&properties(json!({})), json!({"tags": {"team": "a"}})));
    let cause = |story: Scenario| grounds(&story.by(TERRAFORM).loops(&bare, &tagged).findings()[0]);
    let aks = Scenario::aks;
    assert_eq!(
        cause(aks().creates(&tagged, &tagged)),
        "sure: tags.team kept-when-omitted withdrawn"
    );
    assert_eq!(cause(aks().creates(&bare, &tagged)), "sure: tags.team added-by-azure label-added");
    assert_eq!(
        cause(aks().reads(&bare).by(AZ).sets(&tagged)),
        "sure: tags.team another-writer label-added"
    );
    assert_eq!(cause(aks()), "sure: tags.team not-sent label-added");
}

#[test]
fn the_edit_that_began_the_loop_outranks_what_somebody_else_set() {
    let ranges =
        properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}));
    let pool = |settings| with_pool(json!({"upgradeSettings": settings}));
    let (own, held) =
        (pool(json!({"maxSurge": "33%"})), with(&pool(json!({"maxSurge": "10%"})), ranges.clone()));
    let story = Scenario::aks().creates(&own, &own).by(AZ).sets(&with(&own, ranges));
    let story = story.by(TERRAFORM).puts(&pool(json!({})), &held).loops(&pool(json!({})), &held);
    assert_eq!(
        grounds(&story.findings()[0]),
        format!("sure: {} server-default edited", crate::support::SURGE)
    );
    assert!(!story.text().contains("az aks"));
}

#[test]
fn evidence_is_shown_as_it_is_spelt() {
    let tags = |key: &str| json!({"tags": {key: "42"}});
    let text = Scenario::aks().loops(&tags("CostCenter"), &tags("costcenter")).text();
    assert!(
        text.contains(r#"you send {"CostCenter":"42"} Azure keeps {"costcenter":"42"}"#),
        "{text}"
    );
    assert!(
        text.contains("[key-respelt]")
            && text.contains("Microsoft.ContainerService/managedClusters")
    );

    let tainted = with_pool(json!({"nodeTaints": ["a"]}));
    let mut null = tainted.clone();
    null["properties"]["agentPoolProfiles"][0]["nodeTaints"] = Value::Null;
    let text = Scenario::aks().creates(&tainted, &tainted).loops(&null, &tainted).text();
    assert!(text.contains("you send null"), "{text}");
}

#[test]
fn a_replacement_is_laid_to_a_field_that_forces_one() {
    let sent = properties(json!({"mode": "User"}));
    let held = with(
        &sent,
        properties(json!({"scaleSetEvictionPolicy": "Delete", "nodeLabels": {"spot": "1"}})),
    );
    let story = Scenario::aks().child("agentPools/spot", |story| {
        story.creates(&sent, &held).times(2, |story, _| story.deletes().creates(&sent, &held))
    });
    assert!(
        grounds(&story.findings()[0])
            .ends_with("scaleSetEvictionPolicy server-default forces-replacement")
    );
}

#[test]
fn a_list_that_is_hidden_as_secret_still_shows_a_further_member() {
    let listed = |names: &[&str]| json!({"parameters": {"names": names}});
    assert_eq!(
        on("Some.Provider/things", AZAPI, listed(&["a"]), listed(&["a", "b"])),
        "sure: properties.parameters.names member-added-by-server member-added"
    );
    let value = |value: &str| json!({"value": value});
    assert!(on(STORAGE, AZAPI, value("a"), value("b")).starts_with("unsure"));
}

#[test]
fn a_types_own_file_sets_its_usual_differences_aside() {
    let policy = |more: Value| json!({"resource": {"indexingPolicy": with(&json!({"indexingMode": "consistent"}), more)}});
    let filled = json!({"automatic": true, "excludedPaths": [{"path": "/_etag"}], "includedPaths": [{"path": "/*"}]});
    let container = "Microsoft.DocumentDB/databaseAccounts/a/sqlDatabases/d/containers";
    assert!(on(container, TERRAFORM, policy(json!({})), policy(filled)).contains("includedPaths"));
}

#[test]
fn a_write_only_value_is_probably_what_the_client_compares_if_nothing_else_differs() {
    let (sent, held) = ordinary();
    let agent = "azsdk-python-azure-mgmt-containerservice/32.1.0 Python/3.11.7 Ansible/2.19.15";
    let lone = |held| {
        Scenario::aks()
            .by(agent)
            .loops(&properties(json!({"servicePrincipalProfile": {"secret": "hunter2"}})), held)
    };
    let nothing = properties(json!({"fqdn": "x"}));
    assert_eq!(
        grounds(&lone(&nothing).findings()[0]),
        "unsure: properties.servicePrincipalProfile.secret never-returned write-only"
    );
    assert!(lone(&nothing).text().contains("probably compares that value"));
    assert_eq!(lone(&nothing).findings()[0]["writers"][0]["tool"], "ansible");
    assert!(!Scenario::aks().loops(&sent, &held).text().contains("probably"));
}
