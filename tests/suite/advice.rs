//! A fix is in the client's own names, form and values, covers the whole fault, and does no harm.

use serde_json::{Value, json};

use crate::support::scenario::*;
use crate::support::{SURGE, cluster};

fn fix(story: Scenario) -> Value {
    story.findings()[0]["fix"].clone()
}

/// The snippet without its comments.
fn code(fix: &Value) -> String {
    let lines = fix["snippet"].as_str().unwrap_or_else(|| panic!("no snippet: {fix}")).lines();
    lines.filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n")
}

fn advice(fix: &Value) -> &str {
    fix["advice"].as_str().unwrap()
}

fn surge_in_cluster(agent: &'static str) -> Value {
    let pool = |settings| with_pool(json!({"upgradeSettings": settings}));
    fix(Scenario::aks().by(agent).loops(&pool(json!({})), &pool(json!({"maxSurge": "10%"}))))
}

fn surge_in_pool(agent: &'static str, mode: &str) -> Value {
    let pool = |settings| properties(json!({"mode": mode, "upgradeSettings": settings}));
    let loops = |story: Scenario| story.loops(&pool(json!({})), &pool(json!({"maxSurge": "10%"})));
    fix(Scenario::aks().by(agent).child("agentPools/apps", loops))
}

fn ranges() -> Value {
    properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}))
}

#[test]
fn each_client_gets_its_own_form() {
    let flat = "  agentPoolProfiles:\n    - name: \"system\"\n      upgradeSettings:\n        maxSurge: \"10%\"";
    let blocks = "    defaultNodePool:\n      upgradeSettings:\n        maxSurge: \"10%\"";
    let lists = "    defaultNodePool:\n      - upgradeSettings:\n          - maxSurge: \"10%\"";
    let cases = [
        (
            TERRAFORM,
            "default_node_pool {\n  upgrade_settings {\n    max_surge = \"10%\"\n  }\n}".to_owned(),
        ),
        (
            CROSSPLANE,
            format!("spec:\n  forProvider:\n{lists}\n---\nspec:\n  forProvider:\n{blocks}"),
        ),
        (
            "pulumi-azure/v6.1.0",
            "properties:\n  defaultNodePool:\n    upgradeSettings:\n      maxSurge: \"10%\""
                .to_owned(),
        ),
        (PULUMI, format!("properties:\n{flat}")),
        (ASO, format!("spec:\n{flat}")),
        ("cluster-api-provider-azure/v1.17.0", format!("spec:\n{flat}")),
    ];
    for (agent, expected) in cases {
        assert_eq!(code(&surge_in_cluster(agent)), expected, "{agent}");
    }
    for agent in [CAPZ, AZ] {
        let fix = surge_in_cluster(agent);
        assert_eq!((&fix["field"], fix.get("snippet")), (&json!(SURGE), None));
        assert!(advice(&fix).contains(r#"Azure holds "10%""#));
    }
}

#[test]
fn a_child_that_is_written_at_its_own_url_is_spelt_from_there() {
    let body = "body = {\n  properties = {\n    upgradeSettings = {\n      maxSurge = \"10%\"\n    }\n  }\n}";
    assert_eq!(code(&surge_in_pool(AZAPI, "User")), body);
    let fix = surge_in_pool(ASO, "User");
    assert_eq!(code(&fix), "spec:\n  upgradeSettings:\n    maxSurge: \"10%\"");
    assert!(fix["snippet"].as_str().unwrap().contains("ManagedClustersAgentPool"));
}

#[test]
fn a_pool_is_placed_only_as_far_as_the_log_shows() {
    let comment = |mode| {
        surge_in_pool(TERRAFORM, mode)["snippet"]
            .as_str()
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(comment("User"), r#"# In the azurerm_kubernetes_cluster_node_pool for "apps":"#);
    assert!(comment("System").contains("whichever defines it"));
    assert_eq!(
        code(&surge_in_pool(TERRAFORM, "System")),
        "upgrade_settings {\n  max_surge = \"10%\"\n}"
    );

    // Of two system pools, the one that the cluster was created with is the default.
    let pools = |surge: Value| {
        let pool = |name| json!({"name": name, "mode": "System", "upgradeSettings": surge});
        properties(json!({"agentPoolProfiles": [pool("second"), pool("system")]}))
    };
    let story = Scenario::aks().creates(&with_pool(json!({})), &with_pool(json!({})));
    let both = fix(story.loops(&pools(json!({})), &pools(json!({"maxSurge": "10%"}))));
    let snippet = both["snippet"].as_str().unwrap();
    assert!(
        snippet.contains("node_pool for \"second\":\nupgrade_settings")
            && snippet.contains("\n\ndefault_node_pool {"),
        "{snippet}"
    );
}

#[test]
fn names_follow_the_clients_version_and_capz_gets_both_of_its_apis() {
    let pool = |is_on| with_pool(json!({"enableAutoScaling": is_on, "maxPods": 30}));
    let named = |agent| fix(Scenario::aks().by(agent).loops(&pool(false), &pool(true)));
    assert_eq!(named(CROSSPLANE)["field"], "spec.forProvider.defaultNodePool.enableAutoScaling");
    let newer = named("crossplane-provider-upjet-azure/v2.0.0");
    assert_eq!(newer["field"], "spec.forProvider.defaultNodePool.autoScalingEnabled");
    assert_eq!(
        named("terraform-provider-azurerm/3.116.0")["field"],
        "default_node_pool.enable_auto_scaling"
    );
    assert!(
        advice(&named("terraform-provider-azurerm/dev"))
            .contains("enable_auto_scaling before version 4")
    );

    let tier = |tier| json!({"sku": {"tier": tier}});
    let capz = |held| {
        fix(Scenario::aks()
            .by("cluster-api-provider-azure/v1.17.0")
            .loops(&tier("Free"), &tier(held)))
    };
    let tags = |tags| json!({"tags": tags});
    let tagged = fix(Scenario::aks()
        .by("cluster-api-provider-azure/v1.17.0")
        .loops(&tags(json!({})), &tags(json!({"a": "b"}))));
    assert_eq!(
        code(&tagged),
        "spec:\n  additionalTags:\n    \"a\": \"b\"\n---\nspec:\n  tags:\n    \"a\": \"b\""
    );
    // The older API does not allow this tier.
    assert!(capz("Premium")["snippet"].as_str().unwrap().starts_with("# With AzureASO"));
}

#[test]
fn a_value_is_spelt_as_the_client_allows_and_comes_with_what_its_block_needs() {
    let network = |policy| {
        properties(json!({"networkProfile": {"networkPlugin": "azure", "outboundType": policy}}))
    };
    let held = |held| fix(Scenario::aks().loops(&network("loadBalancer"), &network(held)));
    assert_eq!(
        code(&held("UserDefinedRouting")),
        "network_profile {\n  outbound_type = \"userDefinedRouting\"\n  network_plugin = \"azure\"\n}"
    );
    assert!(
        code(&held("somethingNew")).contains("ignore_changes = [network_profile[0].outbound_type]")
    );
}

#[test]
fn a_fix_adds_every_tag_to_the_users_own_and_shows_on_a_note() {
    let (sent, held) =
        (json!({"tags": {"own": "1"}}), json!({"tags": {"own": "1", "a": "2", "b": "3"}}));
    let story = Scenario::aks().creates(&sent, &held).puts(&sent, &held);
    assert!(story.text().starts_with("note[write-loop]") && story.text().contains("fix: Add tags"));
    assert_eq!(
        fix(story)["snippet"],
        "tags = {\n  # Keep the entries that you have, and add or change:\n  \"a\" = \"2\"\n  \"b\" = \"3\"\n}"
    );
}

#[test]
fn a_fight_gets_every_field_ignored_in_one_named_state() {
    let state =
        |n: u8| with(&with_pool(json!({"count": n})), json!({"tags": {"owner": n.to_string()}}));
    let story = Scenario::aks().reads(&state(1)).times(3, |story, _| {
        story.signed_in(44444444).sets(&state(2)).signed_in(33333333).sets(&state(1))
    });
    let fix = fix(story);
    assert_eq!(
        code(&fix),
        "lifecycle {\n  ignore_changes = [default_node_pool[0].node_count, tags[\"owner\"]]\n}"
    );
    assert!(advice(&fix).contains("To leave it to Terraform azurerm (principal 44444444-3333-4333-8333-333333333333), use ignore_changes in your configuration for Terraform azurerm (principal 33333333-3333-4333-8333-333333333333)"));
}

#[test]
fn each_client_is_told_its_own_way_to_leave_a_field_alone() {
    let count = |n: u8| properties(json!({"mode": "User", "count": n}));
    let against_the_autoscaler = |agent| {
        fix(Scenario::aks().by(agent).child("agentPools/apps", |story| {
            story
                .reads(&count(1))
                .times(3, |story, _| story.after_minutes(5).reads(&count(3)).sets(&count(1)))
        }))
    };
    let cases = [
        (TERRAFORM, "ignore_changes = [node_count]"),
        (AZAPI, "ignore_changes = [body.properties.count]"),
        (CROSSPLANE, "  initProvider:\n    nodeCount: 1"),
        (PULUMI, "options:\n  ignoreChanges: [\"count\"]"),
    ];
    for (agent, expected) in cases {
        assert!(code(&against_the_autoscaler(agent)).contains(expected), "{agent}");
    }
    assert!(advice(&against_the_autoscaler(ASO)).contains("stop setting it"));
}

#[test]
fn leaving_a_field_alone_changes_no_other_setting() {
    let against_the_portal = |agent, settings: fn(&str) -> Value| {
        let [ours, theirs] = ["10s", "20s"].map(|it| properties(settings(it)));
        let turn = |story: Scenario, _| story.after_minutes(5).reads(&theirs).sets(&ours);
        fix(Scenario::aks().by(agent).reads(&ours).times(3, turn))
    };
    let named = |value: &str| json!({"autoScalerProfile": {"scan-interval": value}});
    let crossplane = against_the_portal(CROSSPLANE, named);
    assert!(code(&crossplane).contains("scanInterval") && !code(&crossplane).contains("Policies"));
    assert!(advice(&crossplane).contains("take LateInitialize out of spec.managementPolicies"));
    let terraform = against_the_portal(TERRAFORM, named);
    assert!(code(&terraform).contains("[auto_scaler_profile[0].scan_interval]"));
    assert!(advice(&terraform).contains("keep what it has"));

    // Ignoring all of the block would stop the user's changes to its other settings.
    let unnamed = |value: &str| json!({"autoScalerProfile": {"new-pod-scale-up-delay": value}});
    for agent in [TERRAFORM, CROSSPLANE] {
        let fix = against_the_portal(agent, unnamed);
        assert!(
            fix["snippet"].is_null() && advice(&fix).contains("new-pod-scale-up-delay"),
            "{fix}"
        );
    }
}

#[test]
fn a_rewritten_list_is_given_whole_and_no_fix_sets_a_read_only_field() {
    let metrics = |names: &[&str]| {
        properties(
            json!({"metrics": names.iter().map(|name| json!({"category": name, "x": null})).collect::<Value>()}),
        )
    };
    let list =
        code(&fix(Scenario::unknown().by(AZAPI).loops(&metrics(&["All"]), &metrics(&["A", "B"]))));
    assert!(list.contains(r#"metrics = [{"category":"A"},{"category":"B"}]"#), "{list}");

    let addresses = |list: &[&str]| properties(json!({"outboundIpAddresses": list}));
    let app = Scenario::of("Microsoft.App/containerApps").by(AZAPI);
    assert!(
        code(&fix(app.loops(&addresses(&[]), &addresses(&["192.0.2.1"])))).starts_with("lifecycle")
    );
}

#[test]
fn a_client_that_sends_an_empty_list_is_not_told_to_send_one() {
    let taints = |list: &[&str]| with_pool(json!({"nodeTaints": list}));
    let fix = fix(Scenario::aks().by(CAPZ).loops(&taints(&[]), &taints(&["a"])));
    assert!(advice(&fix).starts_with("Azure does not take the empty spec.taints"), "{fix}");
}

#[test]
fn only_a_writer_that_withdrew_its_ranges_is_told_how_to_clear_them() {
    let bare = properties(json!({}));
    let withdrawn = |agent| {
        fix(Scenario::aks().by(agent).creates(&ranges(), &ranges()).loops(&bare, &ranges()))
    };
    assert!(
        advice(&withdrawn(TERRAFORM)).starts_with("Clearing these ranges opens the API server")
    );
    assert!(
        advice(&withdrawn(TERRAFORM)).contains("does not help")
            && !advice(&withdrawn(PULUMI)).contains("CAPZ")
    );
    let q = if cfg!(windows) { "'" } else { "" };
    assert_eq!(
        withdrawn(PULUMI)["snippet"],
        format!(
            r#"az aks update --subscription {q}22222222-2222-4222-8222-222222222222{q} --resource-group {q}shop-rg{q} --name {q}shop-aks{q} --api-server-authorized-ip-ranges="""#
        )
    );
    // Taking out one range is no wish to clear them all.
    let two = properties(
        json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24", "198.51.100.0/24"]}}),
    );
    let narrowed = Scenario::aks().creates(&two, &two).loops(&ranges(), &two).text();
    assert!(
        narrowed.contains("the member that you took out") && !narrowed.contains("az aks"),
        "{narrowed}"
    );
    // It sent them once, as a client does that reads, modifies and writes, but az had set them.
    let echoed = Scenario::aks().reads(&bare).by(AZ).sets(&ranges()).by(TERRAFORM).sets(&ranges());
    for story in [
        Scenario::aks(),
        Scenario::aks().by(AZ).creates(&ranges(), &ranges()).by(TERRAFORM),
        echoed,
    ] {
        assert!(!story.loops(&bare, &ranges()).text().contains("az aks"));
    }
}

#[test]
fn no_fix_offers_to_give_up_a_stricter_setting() {
    let tls = |version| properties(json!({"minimumTlsVersion": version}));
    let fix = fix(Scenario::unknown().by(AZAPI).loops(&tls("TLS1_2"), &tls("TLS1_0")));
    assert!(advice(&fix).starts_with("Take care") && fix.get("snippet").is_none(), "{fix}");
}

#[test]
fn a_fix_for_a_guard_starts_with_a_warning_wherever_the_guard_stands() {
    let open = properties(json!({"allowBlobPublicAccess": true}));
    let unset = Scenario::of("Microsoft.Storage/storageAccounts")
        .by(AZAPI)
        .loops(&properties(json!({})), &open);
    let range = |end: &str| properties(json!({"endIpAddress": end}));
    let opened = Scenario::of("Microsoft.Sql/servers/s/firewallRules")
        .reads(&range("a"))
        .times(3, |story, _| story.after_minutes(5).reads(&range("b")).sets(&range("a")));
    for story in [unset, opened] {
        assert!(advice(&fix(story)).starts_with("Take care"));
    }
}

#[test]
fn a_stamp_is_ignored_rather_than_set_and_ignoring_a_whole_list_is_said() {
    let stamped = json!({"tags": {"changed": "2026-03-01T09:05:00Z"}});
    assert!(
        code(&fix(Scenario::aks().loops(&json!({"tags": {}}), &stamped)))
            .contains(r#"[tags["changed"]]"#)
    );

    let image = |image: &str| properties(json!({"containers": [{"name": "web", "image": image}]}));
    let story = Scenario::unknown()
        .by(AZAPI)
        .reads(&image("a"))
        .times(3, |story, _| story.after_minutes(5).reads(&image("b")).sets(&image("a")));
    assert!(advice(&fix(story)).contains("leaves all of body.properties.containers alone"));
}

#[test]
fn values_from_the_wire_stay_values_in_a_snippet() {
    let (sent, held) = (json!({"tags": {}}), json!({"tags": {"a\"\n": "${file(\"x\")}"}}));
    assert!(
        code(&fix(Scenario::aks().loops(&sent, &held))).contains(r#""a\"\n" = "$${file(\"x\")}""#)
    );

    let story = Scenario::aks().at(&cluster("a;b$(c)")).creates(&ranges(), &ranges());
    let fix = fix(story.loops(&properties(json!({})), &ranges()));
    if cfg!(windows) {
        assert_eq!(fix.get("snippet"), None);
    } else {
        assert!(code(&fix).contains("--name 'a;b$(c)' "));
    }
}

#[test]
fn max_surge_comes_along_with_its_block_unless_max_unavailable_stands_in_its_place() {
    for (unavailable, has_surge) in [("0", true), ("1", false)] {
        let pool = |minutes| {
            let settings = json!({"maxSurge": "10%", "maxUnavailable": unavailable, "drainTimeoutInMinutes": minutes});
            with_pool(json!({"upgradeSettings": settings}))
        };
        let text = Scenario::aks().loops(&pool(10), &pool(30)).armtap(&["report"]).out;
        assert!(text.contains("drain_timeout_in_minutes = 30"), "{text}");
        assert_eq!(text.contains("max_surge ="), has_surge, "{text}");
    }
}

#[test]
fn a_name_is_printed_only_where_the_clients_schema_is_known_to_have_it() {
    let of = |agent, story: Scenario, sent: Value, held: Value| {
        fix(story.by(agent).loops(&properties(sent), &properties(held)))
    };
    let interval = |agent| {
        let profile = |it| json!({"autoScalerProfile": {"scan-interval": it}});
        code(&of(agent, Scenario::aks(), profile("60s"), profile("2m")))
    };
    assert_eq!(interval(PULUMI), "properties:\n  autoScalerProfile:\n    scanInterval: \"2m\"");
    assert_eq!(interval(ASO), "spec:\n  autoScalerProfile:\n    scan-interval: \"2m\"");

    let pool = || Scenario::aks().at(&format!("{}/agentPools/apps", cluster("shop-aks")));
    let subnet =
        |agent| of(agent, pool(), json!({"vnetSubnetID": "/a/b"}), json!({"vnetSubnetID": "/a/B"}));
    assert_eq!(code(&subnet(ASO)), "spec:\n  vnetSubnetReference:\n    armId: \"/a/B\"");
    assert_eq!(subnet(PULUMI)["field"], "properties.vnetSubnetID");

    for agent in [ASO, PULUMI] {
        for story in [Scenario::aks(), Scenario::of("Microsoft.KeyVault/vaults")] {
            let fix = of(agent, story, json!({"days": 7}), json!({"days": 90}));
            assert_eq!((&fix["field"], fix.get("snippet")), (&json!("properties.days"), None));
            assert!(advice(&fix).contains("Azure holds 90. A field is given by its ARM path"));
        }
    }
}

#[test]
fn a_field_that_the_client_will_not_change_in_place_says_so_first() {
    let edit = |key: &str| {
        let loops =
            |it: Scenario| it.loops(&properties(json!({key: 20})), &properties(json!({key: 30})));
        fix(Scenario::aks().by(CAPZ).child("agentPools/apps", loops))
    };
    assert!(advice(&edit("maxPods")).starts_with("Take care: spec.maxPods is immutable"));
    assert!(advice(&edit("maxPods")).contains("a new pool"));
    assert!(advice(&edit("maxCount")).starts_with("Set spec.scaling.maxSize"));
    assert!(
        advice(&edit("count")).contains("spec.replicas") && edit("count").get("snippet").is_none()
    );
}

#[test]
fn no_client_is_told_to_copy_a_value_that_azure_owns() {
    let (label, taint) =
        ("kubernetes.azure.com/scalesetpriority", "kubernetes.azure.com/x=spot:NoSchedule");
    let scaled = |count| with_pool(json!({"enableAutoScaling": true, "count": count}));
    let upgraded = |it| {
        properties(
            json!({"kubernetesVersion": it, "autoUpgradeProfile": {"upgradeChannel": "patch"}}),
        )
    };
    let cases = [
        (
            with_pool(json!({})),
            with_pool(json!({"nodeLabels": {label: "spot"}})),
            "AKS owns",
            "spot",
        ),
        (
            with_pool(json!({"nodeTaints": ["a"]})),
            with_pool(json!({"nodeTaints": ["a", taint]})),
            "AKS owns",
            "spot",
        ),
        (scaled(3), scaled(77), "the cluster autoscaler owns", "77"),
        (upgraded("1.33.1"), upgraded("1.33.9"), "upgrade channel owns", "1.33.9"),
    ];
    for (sent, held, owner, value) in cases {
        for agent in [TERRAFORM, AZAPI, CROSSPLANE, CAPZ, PULUMI, ASO] {
            let fix = fix(Scenario::aks().by(agent).loops(&sent, &held));
            assert!(
                advice(&fix).contains(owner) && !fix.to_string().contains(value),
                "{agent}: {fix}"
            );
            assert!(
                ["ignore", "Upgrade", "initProvider"].iter().any(|it| advice(&fix).contains(it)),
                "{fix}"
            );
        }
    }
    let fixed = |count| with_pool(json!({"enableAutoScaling": false, "count": count}));
    assert!(code(&fix(Scenario::aks().loops(&fixed(3), &fixed(77)))).contains("node_count = 77"));

    let labels = with_pool(json!({"nodeLabels": {label: "spot", "team": "a"}}));
    let both = fix(Scenario::aks().loops(&with_pool(json!({})), &labels));
    assert!(code(&both).contains("team") && !code(&both).contains("spot"), "{both}");
    assert!(advice(&both).contains("AKS owns"));
}

#[test]
fn nor_one_that_is_seen_to_be_renewed() {
    let (sent, held) =
        (json!({"tags": {}}), |n: usize| json!({"tags": {"scan": format!("run-{n}")}}));
    let story = |step: usize| {
        Scenario::aks().times(4, |story, n| {
            story.after_minutes(5).reads(&held(n * step)).puts(&sent, &held(n * step))
        })
    };
    assert!(
        advice(&fix(story(1))).contains("keeps renewing it")
            && !code(&fix(story(1))).contains("run-")
    );
    assert!(code(&fix(story(0))).contains("run-0"));

    let ranges = |n: usize| {
        properties(
            json!({"apiServerAccessProfile": {"authorizedIPRanges": [format!("192.0.2.{n}/32")]}}),
        )
    };
    let guard = fix(Scenario::aks()
        .times(4, |it, n| it.after_minutes(5).reads(&ranges(n)).puts(&ranges(9), &ranges(n))));
    assert!(advice(&guard).starts_with("Take care") && guard.get("snippet").is_none(), "{guard}");
}

#[test]
fn a_block_that_is_sent_as_null_is_one_suspect() {
    let held =
        properties(json!({"profile": {"forecast": {"days": [1, 2], "zone": "UTC"}}, "tier": "a"}));
    let story = Scenario::unknown()
        .by(AZAPI)
        .loops(&properties(json!({"profile": {"forecast": null}})), &held);
    assert_eq!(
        grounds(&story.findings()[0]),
        "sure: properties.profile.forecast not-sent set-to-null"
    );
    assert!(
        advice(&fix(story)).starts_with("Leave body.properties.profile.forecast out of the body")
    );
}
