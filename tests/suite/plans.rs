//! `perpetual-diff`: what a plan and the traffic before it prove together, and what they do not.

use serde_json::{Value, json};

use crate::support::plan::*;
use crate::support::scenario::*;
use crate::support::*;

/// A resource that was created from `sent`, and that the plan then read as `held`.
fn created(sent: Value, held: Value) -> Scenario {
    let (sent, held) = (properties(sent), properties(held));
    Scenario::unknown().creates(&sent, &held).reads(&held)
}

/// An apply that changed nothing, and the plan's read after it.
fn idle(sent: Value, held: Value) -> Scenario {
    let (sent, held) = (properties(sent), properties(held));
    Scenario::unknown().reads(&held).puts(&sent, &held).reads(&held)
}

fn surge(applies: usize) -> Scenario {
    let sent = with_pool(json!({"upgradeSettings": {}}));
    let held = with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}}));
    Scenario::aks().reads(&held).times(applies, |story, _| story.puts(&sent, &held)).reads(&held)
}

fn pool(surge: Option<&str>) -> Value {
    let settings =
        Vec::from_iter(surge.map(|it| json!({"max_surge": it, "drain_timeout_in_minutes": 0})));
    json!({"default_node_pool": [{"name": "system", "upgrade_settings": settings}]})
}

const SURGE_IN_HCL: &str = "default_node_pool.upgrade_settings.max_surge";

#[test]
fn one_apply_proves_that_a_default_comes_back_and_none_only_warns() {
    let [none, one] = [0, 1].map(|applies| surge(applies).plans(pool(Some("10%")), pool(None)));
    assert_eq!(one.verdict(), [format!("error {SURGE_IN_HCL} {SURGE} server-default")]);
    assert_eq!(
        one.snippet(),
        "default_node_pool {\n  upgrade_settings {\n    max_surge = \"10%\"\n  }\n}"
    );
    assert_eq!(none.verdict(), [format!("warning {SURGE_IN_HCL} {SURGE} server-default")]);
    assert_eq!([none.report(&[]).code, one.report(&[]).code], [0, 1]);
    // The warning is out of date once the plan has been applied.
    one.having(json!({"timestamp": "2026-03-01T09:00:02Z"})).passes();
}

#[test]
fn a_new_cluster_is_warned_of_the_default_that_it_leaves_to_azure() {
    let verdict = |kind: &str, after| {
        let creation = change(&format!("azurerm_kubernetes_{kind}.it"), "", json!({}), after);
        let creation = with(&creation, json!({"change": {"actions": ["create"], "before": null}}));
        let plan = Scenario::aks().finds_nothing().then_plans(&[creation]);
        assert_eq!(plan.report(&[]).code, 0);
        (plan.verdicts().remove(0), plan.text().contains(r#"max_surge = "10%""#))
    };
    let (warned, new) = (("likely-back".to_owned(), true), ("new".to_owned(), false));
    assert_eq!(
        [None, Some("10%")].map(|it| verdict("cluster", pool(it))),
        [warned.clone(), new.clone()]
    );
    let own_pool = |priority| {
        verdict("cluster_node_pool", json!({"priority": priority, "upgrade_settings": []}))
    };
    assert_eq!(["Regular", "Spot"].map(own_pool), [warned, new]);
}

#[test]
fn a_loop_of_the_same_cause_is_filed_under_the_plans_error_and_ends_with_a_clean_plan() {
    let findings = surge(3).plans(pool(Some("10%")), pool(None)).findings();
    assert_eq!(
        verdict(&findings),
        [format!("error perpetual-diff {SURGE}"), format!("warning write-loop {SURGE}")]
    );
    assert_eq!(findings[1]["symptom_of"], findings[0]["id"]);

    let clean = surge(3).plans(pool(Some("10%")), pool(Some("10%")));
    assert_eq!((&clean.findings()[0]["ended"], clean.report(&[]).code), (&json!("clean-plan"), 0));
}

#[test]
fn a_clean_plan_ends_only_its_own_clients_findings_on_its_own_resources() {
    let sent = with_pool(json!({"upgradeSettings": {}}));
    let held = with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}}));
    let controller = Scenario::aks().by(CROSSPLANE).loops(&sent, &held);
    assert_eq!(controller.plans(json!({}), json!({})).report(&[]).code, 1);

    let apps = json!({"name": "apps", "mode": "User", "upgradeSettings": {"maxSurge": "10%"}});
    let whole = properties(json!({"agentPoolProfiles": [apps]}));
    let story = Scenario::aks().reads(&whole).child("agentPools/apps", |story| {
        story.loops(
            &json!({"properties": {"mode": "User", "upgradeSettings": {}}}),
            &json!({"properties": apps}),
        )
    });
    let clean =
        |address, id: String| story.then_plans(&[change(address, &id, json!({}), json!({}))]);
    let id = cluster("shop-aks");
    assert_eq!(clean("azurerm_kubernetes_cluster.it", id.clone()).report(&[]).code, 1);
    assert_eq!(
        clean("azurerm_kubernetes_cluster_node_pool.it", id + "/agentPools/apps").report(&[]).code,
        0
    );
}

#[test]
fn what_azure_stores_in_another_way_is_found_with_no_table() {
    let case = created(json!({"transportProtocol": "TCP"}), json!({"transportProtocol": "Tcp"}));
    let case = case.plans(json!({"protocol": "Tcp"}), json!({"protocol": "TCP"}));
    assert_eq!(case.verdict(), ["error protocol properties.transportProtocol letter-case"]);
    assert_eq!(case.snippet(), "protocol = \"Tcp\"");

    let dns = |servers| json!({"dhcpOptions": {"dnsServers": servers}});
    let order = created(dns(["b.example", "a.example"]), dns(["a.example", "b.example"]));
    let order = order.plans(
        json!({"dns_servers": ["a.example", "b.example"]}),
        json!({"dns_servers": ["b.example", "a.example"]}),
    );
    assert_eq!(order.verdict(), ["error dns_servers properties.dhcpOptions.dnsServers order"]);

    let switch = created(json!({"disableLocalAuth": false}), json!({"disableLocalAuth": true}));
    let switch =
        switch.plans(json!({"local_auth_enabled": false}), json!({"local_auth_enabled": true}));
    assert_eq!(
        switch.verdict(),
        ["error local_auth_enabled properties.disableLocalAuth rewritten"]
    );

    let rules = |port| json!({"probes": [{"name": "a", "properties": {"port": 80}}, {"name": "b", "properties": {"port": port}}]});
    let blocks = |port| json!({"probe": [{"name": "b", "port": port}, {"name": "a", "port": 80}]});
    let member = created(rules(80), rules(443)).plans(blocks(443), blocks(80));
    assert_eq!(
        member.verdict(),
        ["error probe[name=b].port properties.probes[name=b].properties.port rewritten"]
    );

    let listed = created(
        json!({"options": []}),
        json!({"options": [{"name": "LOG_LEVEL", "value": "info"}]}),
    );
    let listed = listed.plans(json!({"options": {"LOG_LEVEL": "info"}}), json!({"options": {}}));
    assert_eq!(
        listed.findings()[0]["suspects"][0]["path"],
        "properties.options[name=LOG_LEVEL].value"
    );
}

#[test]
fn an_edit_since_the_apply_is_no_finding() {
    let sent = json!({
        "size": "Small", "disableLocalAuth": true, "servers": ["a.example", "b.example"], "note": "hello",
        "protocol": "Tcp", "tier": "Standard", "apiKey": "Disabled", "schedule": {"unit": "Minute"},
    });
    let story = created(
        sent.clone(),
        with(&sent, json!({"publicAccess": true, "ownSchedule": {"unit": "Minute"}})),
    );
    for (before, after) in [
        (json!({"size": "Small"}), json!({"size": "Large"})),
        (json!({"size": "Small"}), json!({"size": "Standard"})),
        (json!({"local_auth_enabled": false}), json!({"local_auth_enabled": true})),
        (json!({"servers": ["a.example", "b.example"]}), json!({"servers": ["a.example"]})),
        (
            json!({"servers": ["a.example", "b.example"]}),
            json!({"servers": ["b.example", "a.example"]}),
        ),
        (json!({"note": "hello"}), json!({"note": null})),
        (json!({"protocol": "Tcp"}), json!({"protocol": "TCP"})),
        (json!({"public_access": true}), json!({"public_access": false})),
        (json!({"api_key": "Disabled"}), json!({"api_key": null})),
        (json!({"schedule": [{"unit": "Minute"}]}), json!({"schedule": []})),
        (json!({"support": null}), json!({"support": "Standard"})),
    ] {
        story.plans(before, after).passes();
    }
    // A fix to another value is such an edit too, although the last apply changed nothing.
    surge(1).plans(pool(Some("10%")), pool(Some("33%"))).passes();

    // The cluster's write has the pool as it was, and the pool's own write then changes it.
    let [one, three] = [1, 3].map(|count| with_pool(json!({"count": count})));
    let scaled = Scenario::aks().reads(&one).sets(&one).child("agentPools/system", |story| {
        story.sets(&json!({"properties": {"mode": "System", "count": 3}}))
    });
    let nodes = |count| json!({"default_node_pool": [{"name": "system", "node_count": count}]});
    assert_eq!(scaled.reads(&three).plans(nodes(3), nodes(1)).verdict(), [""; 0]);

    let tagged = json!({"tags": {"env": "prod"}});
    let renamed = Scenario::unknown().creates(&tagged, &tagged).reads(&tagged);
    renamed.plans(tagged.clone(), json!({"tags": {"Env": "prod"}})).passes();
    let patched = Scenario::unknown().reads(&with(&tagged, properties(json!({"n": 1}))));
    let held = with(&tagged, properties(json!({"n": 2})));
    let patched =
        patched.exchange("PATCH", Some(&json!({"properties": {"n": 2}})), 200, &held).reads(&held);
    patched.plans(tagged, json!({"tags": {}})).passes();
}

#[test]
fn a_clusters_write_says_nothing_of_the_pools_that_it_leaves_out() {
    let held = |version| {
        let pool = with_pool(json!({"orchestratorVersion": version, "nodeLabels": {"a": "b"}}));
        with(&pool, properties(json!({"kubernetesVersion": version})))
    };
    let sent = properties(json!({"kubernetesVersion": "1.33"}));
    let story =
        Scenario::aks().reads(&held("1.32")).puts(&sent, &held("1.33")).reads(&held("1.33"));
    let labels = |labels| json!({"default_node_pool": [{"name": "system", "node_labels": labels}]});
    story.plans(labels(json!({"a": "b"})), labels(json!({}))).passes();

    let [before, after] = ["1.33", "1.34"].map(|it| json!({"orchestrator_version": it}));
    let id = format!("{}/agentPools/system", story.path);
    let pool = change("azurerm_kubernetes_cluster_node_pool.it", &id, before, after);
    let cluster = change("azurerm_kubernetes_cluster.it", &story.path, json!({}), json!({}));
    story.then_plans(&[cluster, pool]).passes();
}

#[test]
fn a_write_that_failed_or_came_after_the_plan_proves_nothing() {
    let (small, large) =
        (properties(json!({"size": "Small"})), properties(json!({"size": "Large"})));
    let refused = Scenario::unknown()
        .reads(&small)
        .gets_refused(&large, 409, json!({"code": "InUse"}))
        .reads(&small);
    assert_eq!(
        refused.plans(json!({"size": "Small"}), json!({"size": "Large"})).verdicts(),
        ["refused"]
    );

    let applied = Scenario::unknown().reads(&small).after_minutes(1).sets(&large);
    for timestamp in [json!("2026-03-01T09:00:01Z"), Value::Null] {
        applied
            .plans(json!({"size": "Small"}), json!({"size": "Large"}))
            .having(json!({"timestamp": timestamp}))
            .passes();
    }
    let stale = applied.plans(json!({"size": "Small"}), json!({"size": "Large"}));
    stale
        .having(json!({"timestamp": "2026-03-01T09:00:01Z"}))
        .report(&[])
        .expect(0, "the plan is older than the write #2");
}

#[test]
fn a_value_that_was_stored_and_changed_again_has_two_owners() {
    let count = |count| properties(json!({"replicaCount": count}));
    let plan =
        |story: Scenario| story.plans(json!({"replica_count": 5}), json!({"replica_count": 2}));
    let undone = |story: Scenario| {
        story.sets(&count(2)).after_minutes(5).by(AZ).sets(&count(5)).by(TERRAFORM).reads(&count(5))
    };
    let once = undone(Scenario::unknown().reads(&count(5)));
    assert_eq!(
        plan(once.clone()).verdict(),
        ["warning replica_count properties.replicaCount another-writer"]
    );
    let twice = plan(undone(once));
    assert_eq!(twice.verdict(), ["error replica_count properties.replicaCount another-writer"]);
    assert!(twice.snippet().starts_with("lifecycle {\n  ignore_changes = [replica_count]\n}"));
}

#[test]
fn an_inline_block_and_a_resource_of_its_own_are_both_named_whichever_was_applied_last() {
    let rule = |name| json!({"name": name, "properties": {"access": "Allow"}});
    let (one, both) = (json!([rule("https")]), json!([rule("https"), rule("ssh")]));
    let group = |rules: &Value| properties(json!({"securityRules": rules}));
    let id = format!("{GROUP}/providers/Microsoft.Network/networkSecurityGroups/thing");
    let story = || Scenario::aks().at(&id);
    let (web, ssh) = ("azurerm_network_security_group.web", "azurerm_network_security_rule.ssh");
    let own = change(ssh, &format!("{id}/securityRules/ssh"), json!({}), json!({}));

    let add = |story: Scenario| {
        story
            .child("securityRules/ssh", |it| it.creates(&rule("ssh"), &rule("ssh")))
            .reads(&group(&both))
    };
    let added = add(story().creates(&group(&one), &group(&one)));
    let inline = |names: &[&str]| json!({"security_rule": Value::from_iter(names.iter().map(|it| json!({"name": it})))});
    let undoing = change(web, &id, inline(&["https", "ssh"]), inline(&["https"]));
    let plan = added.then_plans(&[undoing.clone(), own.clone()]);
    assert_eq!(
        plan.verdict(),
        ["error security_rule[name=ssh] properties.securityRules[name=ssh] another-address"]
    );
    assert!(plan.text().contains(&format!("{web} and {ssh} both set it")));
    for unapplied in [add(story().reads(&group(&one))), story().reads(&group(&both))] {
        assert_eq!(
            unapplied.then_plans(&[undoing.clone(), own.clone()]).verdicts(),
            ["defined-twice"]
        );
    }
    added
        .then_plans(&[undoing, with(&own, json!({"change": {"actions": ["delete"]}}))])
        .verdict()
        .iter()
        .for_each(|it| assert!(!it.contains("another-address")));

    let removed = story().reads(&group(&both)).sets(&group(&one)).reads(&group(&one));
    let again = with(&own, json!({"change": {"actions": ["create"], "before": null}}));
    let plan = removed
        .then_plans(&[change(web, &id, json!({}), json!({})), again])
        .having(json!({"resource_drift": [own]}));
    assert_eq!(plan.verdict(), ["error properties.securityRules[name=ssh] another-address"]);
}

#[test]
fn the_provider_is_blamed_only_when_the_plans_own_read_is_in_the_log() {
    let (old, new) = (properties(json!({"mode": "Slow"})), properties(json!({"mode": "Fast"})));
    let story = Scenario::unknown().reads(&old).sets(&new).reads(&new);
    let plan = || story.plans(json!({"mode": ""}), json!({"mode": "Fast"}));
    assert_eq!(plan().verdict(), ["error mode properties.mode read-back-wrongly"]);
    assert!(
        plan().text().contains("the provider's fault")
            && plan().text().contains("export --anonymize")
    );
    let unread = plan().having(json!({"timestamp": "2026-03-01T09:20:00Z"}));
    assert_eq!(unread.verdict(), ["error mode"]);
    assert!(unread.text().contains("cannot tell whether the provider"));
}

#[test]
fn an_apply_that_changed_nothing_is_a_warning_unless_something_else_accounts_for_it() {
    let (before, after) = (json!({"note": "hello"}), json!({"note": null}));
    let unsent = idle(before.clone(), before.clone()).plans(before.clone(), after.clone());
    assert_eq!(unsent.verdict(), ["warning note"]);
    assert!(unsent.text().contains("`armtap apply` settles it"));

    let looping =
        idle(json!({"note": "hello", "kind": "A"}), json!({"note": "hello", "kind": "B"}));
    assert_eq!(looping.plans(before.clone(), after.clone()).verdicts(), ["new"]);
    let both =
        looping.plans(json!({"note": "hello", "kind": "B"}), json!({"note": null, "kind": "A"}));
    assert_eq!(both.verdict(), ["error kind properties.kind rewritten"]);

    let with_password = idle(json!({"note": "hello", "password": "new-password"}), before.clone());
    with_password.plans(before, after).passes();
}

#[test]
fn a_replacement_goes_by_the_attributes_that_force_it() {
    let story = created(json!({"zone": "ONE", "kind": "A"}), json!({"zone": "one", "kind": "B"}));
    let update = change(
        "azurerm_thing.it",
        &story.path,
        json!({"zone": "one", "kind": "B", "taints": []}),
        json!({"zone": "ONE", "kind": "A", "taints": null}),
    );
    let forced = story.then_plans(&[replaced(update.clone(), json!([["zone"]]))]);
    assert_eq!(forced.verdict(), ["error zone properties.zone letter-case"]);
    assert!(forced.text().contains(r#"zone: "one" → "ONE", which forces replacement"#));

    let asked_for = story.then_plans(&[with(
        &replaced(update, Value::Null),
        json!({"action_reason": "replace_by_request"}),
    )]);
    asked_for.passes();
    assert!(
        asked_for.text().contains("and destroys 1") && !asked_for.text().contains("No findings")
    );
}

#[test]
fn each_cause_has_its_own_error_and_its_own_fix() {
    let sent = json!({"tags": {"env": "prod"}, "properties": {"protocol": "TCP"}});
    let held = json!({"tags": {"env": "prod", "Owner": "x"}, "properties": {"protocol": "Tcp"}});
    let story = Scenario::unknown().reads(&held).puts(&sent, &held).reads(&held);
    let plan = story.plans(
        json!({"protocol": "Tcp", "tags": held["tags"]}),
        json!({"protocol": "TCP", "tags": sent["tags"]}),
    );
    assert_eq!(
        plan.verdict(),
        [
            "error protocol properties.protocol letter-case",
            "error tags.Owner tags.Owner added-by-azure"
        ]
    );
    let snippets = Value::from_iter(plan.findings().iter().map(|it| it["fix"]["snippet"].clone()));
    assert_eq!(
        snippets,
        json!(["protocol = \"Tcp\"", "lifecycle {\n  ignore_changes = [tags[\"Owner\"]]\n}"])
    );
}

#[test]
fn azapi_is_joined_by_its_body_whether_that_is_an_object_or_a_string() {
    let body = |tier| json!({"properties": {"pools": [{"name": "a", "tier": tier}]}});
    let story =
        Scenario::unknown().by(AZAPI).creates(&body("hot"), &body("Cool")).reads(&body("Cool"));
    let plan = |write: fn(Value) -> Value| {
        let [before, after] =
            ["Cool", "hot"].map(|tier| json!({"body": write(body(tier)), "output": tier}));
        story.then_plans(&[change("azapi_resource.it", &story.path, before, after)])
    };
    let (object, string) = (plan(|body| body), plan(|body| body.to_string().into()));
    for plan in [&object, &string] {
        assert_eq!(
            plan.verdict(),
            ["error body.properties.pools.tier properties.pools[name=a].tier rewritten"]
        );
    }
    assert!(object.snippet().contains("tier = \"Cool\"") && string.snippet().is_empty());
}

#[test]
fn a_setting_that_the_provider_writes_to_a_child_or_an_extension_is_found_there() {
    let (sent, held) = (
        json!({"properties": {"healthCheckPath": "health"}}),
        json!({"properties": {"healthCheckPath": "/health"}}),
    );
    let site = Scenario::of("Microsoft.Web/sites").reads(&properties(json!({})));
    let site = site.child("config/web", |it| it.reads(&held).puts(&sent, &held).reads(&held));
    let config = |path| json!({"site_config": [{"health_check_path": path}]});
    assert_eq!(
        site.plans(config("/health"), config("health")).verdict(),
        ["error site_config.health_check_path properties.healthCheckPath another-form"]
    );

    let (sent, held) = (
        json!({"properties": {"logAnalyticsDestinationType": "Dedicated"}}),
        json!({"properties": {}}),
    );
    let story = Scenario::aks()
        .child("providers/Microsoft.Insights/diagnosticSettings/logs", |it| {
            it.creates(&sent, &held).reads(&held)
        });
    let [before, after] = ["", "Dedicated"].map(|it| json!({"log_analytics_destination_type": it}));
    let setting = change(
        "azurerm_monitor_diagnostic_setting.it",
        &format!("{}|logs", story.path),
        before,
        after,
    );
    assert_eq!(
        story.then_plans(&[setting]).verdict(),
        ["error log_analytics_destination_type properties.logAnalyticsDestinationType not-stored"]
    );
}

#[test]
fn a_finding_has_its_block_through_modules_and_says_which_instances_share_it() {
    let id = cluster("shop-aks");
    let address =
        |key: &str| format!(r#"module.team.module.aks["{key}"].azurerm_kubernetes_cluster.this"#);
    let looping = change(&address("a.b]"), &id, pool(Some("10%")), pool(None));
    let clean = change(&address("prod"), &cluster("other"), json!({}), json!({}));
    let calls = |inner: &str| {
        json!({"configuration": {"root_module": {"module_calls": {"team": {
            "source": "./teams/shop", "module": {"module_calls": {"aks": {"source": inner}}},
        }}}}})
    };
    let plan = surge(1).then_plans(&[looping, clean]).having(calls("../../modules/aks"));
    assert_eq!(
        plan.findings()[0]["client"],
        json!({"address": address("a.b]"), "attributes": [SURGE_IN_HCL]})
    );
    assert!(plan.text().contains(&format!("are clean, such as {}", address("prod"))));

    let block = "\u{feff}/*\r\nresource \"azurerm_kubernetes_cluster\" \"this\" {}\r\n*/\r\nresource azurerm_kubernetes_cluster \"this\" {\r\n}\r\n";
    for folder in ["modules/aks", ".terraform/modules/team.aks"] {
        std::fs::create_dir_all(plan.sandbox.path(folder)).unwrap();
        plan.sandbox.write(&format!("{folder}/main.tf"), block);
        plan.sandbox.write(&format!("{folder}/z_override.tf"), block);
        plan.sandbox.write(&format!("{folder}/broken.tf"), "resource {{");
    }
    let native = |path: &str| path.replace('/', std::path::MAIN_SEPARATOR_STR);
    assert!(plan.text().contains(&native(" modules/aks/main.tf:4")));
    let manifest = json!({"Modules": [{"Key": "team.aks", "Dir": ".terraform/modules/team.aks"}]});
    plan.sandbox.write(".terraform/modules/modules.json", manifest.to_string());
    assert!(
        plan.having(calls("Azure/aks/azurerm"))
            .text()
            .contains(&native(" .terraform/modules/team.aks/main.tf:4"))
    );
}

#[test]
fn annotations_stand_at_the_block_from_the_root_of_the_repository_and_keep_text_inert() {
    let (sent, held) =
        (json!({"tags": {}}), json!({"tags": {"a": "10%\n::error::x ##vso[task.complete]"}}));
    let plan = Scenario::unknown().reads(&held).puts(&sent, &held).reads(&held).plans(held, sent);
    for folder in [".git", "in, fra"] {
        std::fs::create_dir(plan.sandbox.path(folder)).unwrap();
    }
    plan.sandbox.write("in, fra/main.tf", "\nresource \"azurerm_thing\" \"it\" {}\n");
    plan.sandbox.write("plan.json", plan.plan.to_string());
    let report = |format| {
        let mut command =
            plan.sandbox.command(&["report", "../apply.har", "--plan=../plan.json", format]);
        Output::of(&command.current_dir(plan.sandbox.path("in, fra")).output().unwrap())
    };
    let github = report("--format=github");
    assert!(
        github
            .out
            .starts_with("::error file=in%2C fra/main.tf,line=2,title=armtap perpetual-diff%3A "),
        "{github:?}"
    );
    assert!(github.out.lines().count() == 2 && github.out.contains("10%25") && github.code == 1);
    assert!(!github.out.contains("##vso[") && !report("--format=text").out.contains("##vso["));

    let result = &report("--format=sarif").json()["runs"][0]["results"][0];
    assert_eq!((&result["ruleId"], &result["level"]), (&json!("perpetual-diff"), &json!("error")));
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "in%2C%20fra/main.tf"}, "region": {"startLine": 2}})
    );
}
