//! For each rule, what fires it, and the nearest thing that must not.

use serde_json::{Value, json};

use crate::support::scenario::*;
use crate::support::{GROUP, SURGE, Sandbox};

fn unset() -> Value {
    with_pool(json!({"upgradeSettings": {}}))
}

fn filled() -> Value {
    with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}}))
}

fn tagged(owner: &str) -> Value {
    json!({"tags": {"owner": owner}, "properties": {}})
}

fn add_ons(add_ons: Value) -> Value {
    properties(json!({"addonProfiles": add_ons}))
}

fn subnets(names: &[&str]) -> Value {
    let subnet = |name| json!({"name": name, "id": format!("{GROUP}/providers/Some.Provider/things/thing/subnets/{name}"), "properties": {"prefix": name}});
    properties(json!({"subnets": names.iter().map(subnet).collect::<Vec<_>>()}))
}

mod write_loop {
    use super::*;

    #[test]
    fn rises_from_a_note_to_an_error() {
        for (writes, severity) in [(1, "note"), (2, "warning"), (3, "error")] {
            let story = Scenario::aks()
                .creates(&unset(), &filled())
                .times(writes, |story, _| story.after_minutes(3).puts(&unset(), &filled()));
            let [finding] = &story.findings()[..] else { panic!("{:?}", story.findings()) };
            assert_eq!(
                (&finding["rule"], &finding["severity"]),
                (&json!("write-loop"), &json!(severity))
            );
            assert_eq!(finding["evidence"], json!([6, 10, 14][..writes]));
            assert_eq!(
                grounds(finding),
                format!("sure: {SURGE} server-default empty-block-filled")
            );
            assert_eq!(finding["suspects"][0]["held"], "10%");
        }
    }

    #[test]
    fn writes_that_each_change_something_are_no_loop() {
        Scenario::aks()
            .reads(&tagged("a"))
            .times(9, |story, n| story.sets(&tagged(&n.to_string())))
            .is_innocent();
    }

    #[test]
    fn a_pools_writes_are_settled_by_reads_of_its_cluster() {
        let pool = json!({"properties": {"mode": "System", "upgradeSettings": {}}});
        let apply = |story: Scenario, _| {
            story
                .child("agentPools/system", |story| {
                    story.starts(&pool, &json!({"status": "Succeeded"}))
                })
                .reads(&filled())
        };
        let story = Scenario::aks().reads(&filled()).times(3, apply);
        assert_eq!(story.verdict(), [format!("error write-loop {SURGE}")]);
        assert!(story.findings()[0]["child"].as_str().unwrap().ends_with("/agentPools/system"));
    }

    #[test]
    fn a_synchronous_patch_of_an_extension_resource_is_followed_past_the_servers_stamps() {
        let stored = |n: usize| {
            properties(
                json!({"level": "readonly", "revision": n, "changed": format!("2026-03-01T09:00:{n:02}Z")}),
            )
        };
        let patch = json!({"properties": {"level": "ReadOnly"}});
        let story = Scenario::unknown().by(PULUMI).child(
            "providers/Microsoft.Authorization/locks/lock",
            |story| {
                story.reads(&stored(0)).times(4, |story, n| {
                    story.exchange("PATCH", Some(&patch), 200, &stored(n + 1)).reads(&stored(n + 1))
                })
            },
        );
        assert_eq!(story.verdict(), ["error write-loop properties.level"]);
    }

    #[test]
    fn a_new_secret_is_a_change_though_no_read_shows_it() {
        let sent = |n: usize| {
            properties(json!({"servicePrincipalProfile": {"secret": format!("secret-{n}")}}))
        };
        Scenario::aks()
            .creates(&sent(9), &properties(json!({})))
            .times(5, |story, n| story.puts(&sent(n), &properties(json!({}))))
            .is_innocent();
    }

    #[test]
    fn it_ends_when_a_write_breaks_it_or_it_goes_quiet() {
        let looping = || Scenario::aks().loops(&unset(), &filled());
        let state = |story: Scenario| {
            story
                .findings()
                .iter()
                .map(|f| (f["severity"].clone(), f["active"].clone()))
                .next()
                .unwrap()
        };
        assert_eq!(
            state(looping().after_minutes(55).reads(&filled())),
            (json!("error"), json!(true))
        );
        assert_eq!(
            state(looping().after_minutes(65).reads(&filled())),
            (json!("error"), json!(false))
        );
        let mended = looping().sets(&with_pool(json!({"upgradeSettings": {"maxSurge": "33%"}})));
        assert_eq!(Sandbox::new().piped(&["report", "-"], mended.har()).code, 0);
        assert_eq!(state(mended), (json!("error"), json!(false)));
    }

    #[test]
    fn a_value_that_is_sent_back_as_it_was_read_does_not_make_writes_differ() {
        let scaled = |body: Value, n: usize| {
            let mut body = body;
            body["properties"]["agentPoolProfiles"][0]["count"] = (n % 2 + 3).into();
            body
        };
        let story = Scenario::aks().times(8, |story, n| {
            let held = scaled(filled(), n);
            story.after_minutes(10).reads(&held).puts(&scaled(unset(), n), &held)
        });
        assert_eq!(story.verdict(), [format!("error write-loop {SURGE}")]);
    }

    #[test]
    fn a_count_that_moves_while_a_write_runs_is_not_that_writes_doing() {
        let scaled = |body: Value, n: usize| {
            let mut body = body;
            body["properties"]["agentPoolProfiles"][0]["count"] = (n % 2 + 3).into();
            body
        };
        let story = |tag: fn(usize) -> usize| {
            Scenario::aks().reads(&with(&scaled(filled(), 0), tagged("0"))).times(8, |story, n| {
                let tags = tagged(&tag(n).to_string());
                story.puts(
                    &with(&scaled(unset(), n), tags.clone()),
                    &with(&scaled(filled(), n + 1), tags),
                )
            })
        };
        assert_eq!(story(|_| 0).verdict(), [format!("error write-loop {SURGE}")]);
        story(|n| n + 1).is_innocent();
    }

    #[test]
    fn a_patch_between_the_puts_is_a_run_of_its_own() {
        let held = with(&filled(), tagged("a"));
        let story = Scenario::aks().reads(&held).times(3, |story, _| {
            let story = story.puts(&with(&unset(), tagged("a")), &held);
            story.exchange("PATCH", Some(&json!({"tags": {"owner": "a"}})), 200, &held)
        });
        assert!(
            story.text().contains("3 identical PUTs")
                && story.text().contains("3 identical PATCHes")
        );
        assert_eq!(story.verdict()[0], format!("error write-loop {SURGE}"));
    }

    #[test]
    fn slow_writes_back_to_back_are_no_resync() {
        let story = Scenario::aks().by(ASO).reads(&filled()).times(4, |story, _| {
            let echo = with(&unset(), properties(json!({"provisioningState": "Updating"})));
            let running = story.exchange("PUT", Some(&unset()), 200, &echo).after_minutes(12);
            running.exchange("GET", None, 200, &echo).reads(&filled())
        });
        assert_eq!(story.verdict(), [format!("error write-loop {SURGE}")]);
    }

    #[test]
    fn a_deployment_is_not_judged_by_its_own_document() {
        let story = Scenario::of("Microsoft.Resources/deployments").loops(&unset(), &unset());
        assert!(
            story.text().starts_with("No findings")
                && story.text().contains("Not judged: 3 writes")
        );
    }

    #[test]
    fn a_fight_beside_it_does_not_hide_it() {
        let count = |n: u8| properties(json!({"count": n}));
        let story = Scenario::unknown().reads(&tagged("b")).times(4, |story, _| {
            let story = story.after_minutes(5).puts(&tagged("a"), &tagged("b"));
            story.child("peers/p", |story| story.reads(&count(2)).sets(&count(1)))
        });
        assert!(story.verdict().contains(&"error write-loop tags.owner".to_owned()));
    }

    #[test]
    fn a_write_that_only_ever_goes_with_a_real_one_is_no_loop() {
        let config = properties(json!({"http2": true}));
        let applies = |tag: fn(usize) -> usize| {
            let begun = Scenario::of("Microsoft.Web/sites").reads(&tagged("new"));
            begun.times(4, |story, n| {
                let state = tagged(&tag(n).to_string());
                let story = story.after_minutes(60).puts_at_once(&state, &state);
                story.child("config/web", |story| {
                    story.reads(&config).puts_at_once(&config, &config)
                })
            })
        };
        applies(|n| n).is_innocent();
        assert!(applies(|_| 0).verdict().contains(&"error write-loop -".to_owned()));
    }

    #[test]
    fn a_person_may_run_a_command_twice() {
        let repeated = |times| {
            Scenario::aks().by(AZ).reads(&filled()).times(times, |story, _| story.sets(&filled()))
        };
        repeated(2).is_innocent();
        assert_eq!(repeated(4).verdict(), ["error write-loop -"]);
    }

    #[test]
    fn nothing_is_counted_across_a_gap() {
        let mut story = Scenario::aks().loops(&unset(), &filled());
        story.entries[9]["_armtap"] =
            json!({"gap_before": {"reason": "the disk failed", "lost": 1}});
        assert_eq!(story.verdict(), [format!("warning write-loop {SURGE}")]);
    }

    #[test]
    fn using_up_the_limit_on_puts_is_said() {
        let notes = |minutes| {
            Scenario::aks()
                .reads(&filled())
                .times(12, |story, _| story.after_minutes(minutes).puts(&unset(), &filled()))
                .findings()[0]["notes"]
                .to_string()
        };
        assert!(notes(0).contains("limit of 20 PUTs"));
        assert!(!notes(2).contains("limit"));
    }
}

mod flip_flop {
    use super::*;

    fn switched(times: usize) -> Scenario {
        let state = |n: usize| add_ons(json!({"azurepolicy": {"enabled": n % 2 == 1}}));
        Scenario::aks().reads(&state(0)).times(times, |story, n| story.sets(&state(n + 1)))
    }

    #[test]
    fn one_writer_gets_as_far_as_healthy_work_does() {
        assert_eq!(switched(2).findings()[0]["rule"], "flip-flop");
        switched(5).is_innocent();
        assert_eq!(
            switched(6).verdict(),
            ["error flip-flop properties.addonProfiles.azurepolicy.enabled"]
        );
    }

    #[test]
    fn two_writers_are_both_named_and_the_fix_is_for_the_one_with_a_configuration() {
        let story = Scenario::aks().reads(&tagged("dev")).times(3, |story, _| {
            story.by(AZ).sets(&tagged("ops")).by(TERRAFORM).sets(&tagged("dev"))
        });
        let finding = &story.findings()[0];
        assert_eq!(story.verdict(), ["error flip-flop tags.owner"]);
        assert_eq!(
            [&finding["writers"][0]["tool"], &finding["writers"][1]["tool"]],
            ["azurerm", "az"]
        );
        assert!(
            finding["fix"]["snippet"]
                .as_str()
                .unwrap()
                .contains(r#"ignore_changes = [tags["owner"]]"#)
        );
    }

    #[test]
    fn undoing_an_outside_change_counts_and_merely_seeing_it_does_not() {
        let count = |n: usize| with_pool(json!({"count": n}));
        let story = Scenario::aks()
            .reads(&count(1))
            .times(3, |story, n| story.after_minutes(5).reads(&count(n + 2)).sets(&count(1)));
        assert_eq!(story.findings()[0]["suspects"][0]["cause"], "outside-change");
        assert_eq!(
            story.verdict(),
            ["error flip-flop properties.agentPoolProfiles[name=system].count"]
        );
        assert!(
            Scenario::aks()
                .times(12, |story, n| story.reads(&count(n % 2 + 1)))
                .findings()
                .is_empty()
        );
    }

    #[test]
    fn a_cycle_of_three_values_counts() {
        let story = Scenario::unknown()
            .reads(&tagged("0"))
            .times(8, |story, n| story.sets(&tagged(&((n + 1) % 3).to_string())));
        assert_eq!(story.verdict(), ["error flip-flop tags.owner"]);
    }

    #[test]
    fn it_is_seen_in_the_requests_when_azure_ignores_it() {
        let ranges =
            properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}));
        let story = Scenario::aks()
            .reads(&ranges)
            .times(4, |story, _| story.sets(&ranges).puts(&properties(json!({})), &ranges));
        assert_eq!(
            story.verdict(),
            ["error flip-flop properties.apiServerAccessProfile.authorizedIPRanges"]
        );
    }

    #[test]
    fn a_parent_and_a_child_that_own_one_list_share_a_timeline() {
        let add = |story: Scenario| {
            story
                .child("subnets/a", |story| story.sets(&json!({"properties": {"prefix": "a"}})))
                .reads(&subnets(&["a"]))
        };
        let story = Scenario::unknown().times(4, |story, _| add(story).sets(&subnets(&[])));
        assert_eq!(story.verdict(), ["error flip-flop properties.subnets[name=a]"]);
    }

    #[test]
    fn an_entry_is_a_value_even_if_it_is_empty() {
        let id = format!("{GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/pods");
        let attached = |entry: Value| json!({"identity": {"userAssignedIdentities": {&id: entry}}});
        let label = json!({"tags": {"spot": ""}});
        let cases = [
            (attached(json!({})), attached(json!({"clientId": "c"})), "userAssignedIdentities"),
            (label.clone(), label, "tags.spot"),
        ];
        for (sent, held, path) in cases {
            let story = Scenario::unknown()
                .reads(&json!({}))
                .times(4, |story, _| story.puts(&sent, &held).sets(&json!({})));
            let [finding] = &story.findings()[..] else { panic!("{:?}", story.findings()) };
            assert_eq!(
                (&finding["rule"], &finding["severity"]),
                (&json!("flip-flop"), &json!("error"))
            );
            assert!(finding["suspects"][0]["path"].as_str().unwrap().contains(path));
        }
    }

    #[test]
    fn an_order_that_azure_stores_is_a_value() {
        let servers = |order: [&str; 2]| properties(json!({"dnsServers": order}));
        let story = Scenario::unknown().reads(&servers(["a", "b"])).times(3, |story, _| {
            story.by(AZAPI).sets(&servers(["b", "a"])).by(TERRAFORM).sets(&servers(["a", "b"]))
        });
        assert_eq!(story.verdict(), ["error flip-flop properties.dnsServers"]);
    }

    #[test]
    fn a_reference_that_azure_keeps_in_step_is_not_fought_over() {
        let state = |rule: &str| {
            let id = format!("{GROUP}/providers/Some.Provider/things/thing/rules/{rule}");
            properties(json!({"rules": [{"name": rule}], "port": {"usedBy": {"id": id}}}))
        };
        let ours = properties(json!({"rules": [{"name": "ours"}], "port": {}}));
        let story = Scenario::unknown().reads(&state("ours")).times(3, |story, _| {
            story.after_minutes(5).reads(&state("theirs")).puts(&ours, &state("ours"))
        });
        let advice = story.findings()[0]["fix"]["advice"].to_string();
        assert!(advice.contains("properties.rules ") && !advice.contains("usedBy"), "{advice}");
    }

    #[test]
    fn a_child_that_is_created_from_a_new_body_each_time_is_another_child() {
        let pool = |n: usize| properties(json!({"vmSize": n.to_string()}));
        let story = Scenario::aks().reads(&unset()).child("agentPools/temp", |story| {
            story.times(6, |story, n| story.creates(&pool(n), &pool(n)).deletes().after_minutes(90))
        });
        story.is_innocent();
    }

    #[test]
    fn patches_of_different_fields_do_not_disagree() {
        let (held, patches) = (
            with(&tagged("a"), properties(json!({"tier": "b"}))),
            [tagged("a"), properties(json!({"tier": "b"}))],
        );
        Scenario::unknown()
            .reads(&held)
            .times(10, |story, n| story.exchange("PATCH", Some(&patches[n % 2]), 200, &held))
            .is_innocent();
    }

    #[test]
    fn members_without_names_count() {
        let rules = |addresses: &[&str]| {
            properties(
                json!({"rules": addresses.iter().map(|ip| json!({"ip": ip})).collect::<Vec<_>>()}),
            )
        };
        let story = Scenario::unknown()
            .reads(&rules(&["a"]))
            .times(3, |story, _| story.sets(&rules(&["a", "b"])).sets(&rules(&["a"])));
        assert_eq!(story.verdict(), ["error flip-flop properties.rules[1]"]);
    }
}

mod field_flap {
    use super::*;

    const IDENTITY: &str = "properties.addonProfiles.azurepolicy.identity";

    fn states() -> (Value, Value) {
        let bare = with(&unset(), add_ons(json!({"azurepolicy": {"enabled": true}})));
        (
            bare,
            with(
                &filled(),
                add_ons(json!({"azurepolicy": {"enabled": true, "identity": {"clientId": "c"}}})),
            ),
        )
    }

    #[test]
    fn in_responses_it_is_a_symptom_of_the_loop_and_alone_a_note() {
        let (sent, held) = states();
        let findings = Scenario::aks().loops(&sent, &held).findings();
        assert_eq!(
            verdict(&findings),
            [format!("error write-loop {SURGE}"), format!("warning field-flap {IDENTITY}")]
        );
        assert_eq!(
            (&findings[1]["symptom_of"], &findings[1]["suspects"][0]["cause"]),
            (&findings[0]["id"], &json!("flaps-in-responses"))
        );

        let retag = |story: Scenario, n: usize| {
            story.puts(&with(&sent, tagged(&n.to_string())), &with(&held, tagged(&n.to_string())))
        };
        let healthy = Scenario::aks().reads(&held).times(4, retag);
        healthy.is_innocent();
        assert_eq!(healthy.findings()[0]["rule"], "field-flap");
    }

    #[test]
    fn in_requests_it_does_not_make_the_writes_differ() {
        let ((bare, held), identity) =
            (states(), add_ons(json!({"azurepolicy": {"identity": {"clientId": "c"}}})));
        let bodies = [with(&bare, identity), bare];
        let findings = Scenario::aks()
            .reads(&held)
            .times(4, |story, n| {
                story.exchange("PUT", Some(&bodies[n % 2]), 200, &held).reads(&held)
            })
            .findings();
        assert_eq!(
            verdict(&findings),
            [format!("error write-loop {SURGE}"), format!("warning field-flap {IDENTITY}")]
        );
        assert_eq!(findings[1]["suspects"][0]["cause"], "flaps-in-requests");
    }
}

mod recreate_loop {
    use super::*;

    fn pools(names: [&str; 2]) -> Value {
        properties(json!({"agentPoolProfiles": names.map(|name| json!({"name": name}))}))
    }

    fn recreated(times: usize, between: impl Fn(Scenario) -> Scenario) -> Scenario {
        let create = |story: Scenario| story.creates(&pools(["web", "db"]), &pools(["db", "web"]));
        create(Scenario::aks()).times(times, |story, _| create(between(story.deletes())))
    }

    #[test]
    fn once_is_a_warning_and_twice_an_error() {
        assert_eq!(
            recreated(1, |story| story).verdict(),
            ["warning recreate-loop properties.agentPoolProfiles"]
        );
        let finding = &recreated(2, |story| story).findings()[0];
        assert_eq!(
            (&finding["severity"], &finding["suspects"][0]["cause"]),
            (&json!("error"), &json!("order"))
        );
        assert_eq!(finding["evidence"], json!([6, 8, 12, 14]));
    }

    #[test]
    fn a_new_name_each_time_is_the_same_loop() {
        let (sent, held) = (properties(json!({"role": "a"})), properties(json!({"role": "b"})));
        let named =
            |n: usize| format!("{GROUP}/providers/Microsoft.Authorization/roleAssignments/{n}");
        let replaced = |times, next: &dyn Fn(usize) -> Value| {
            Scenario::aks().at(&named(0)).creates(&sent, &held).times(times, |story, n| {
                story.after_minutes(60).deletes().at(&named(n + 1)).creates(&next(n), &held)
            })
        };
        assert_eq!(
            replaced(3, &|_| sent.clone()).verdict(),
            ["error recreate-loop properties.role"]
        );
        replaced(1, &|_| sent.clone()).is_innocent();
        replaced(4, &|n| properties(json!({"role": n}))).is_innocent();
    }

    fn created_first(
        agent: &'static str,
        times: usize,
        held: &Value,
        next: impl Fn(usize) -> Value,
    ) -> Scenario {
        let named = |n: usize| crate::support::cluster(&format!("shop-{n}"));
        Scenario::aks().by(agent).at(&named(0)).creates(&next(0), held).times(times, |story, n| {
            let story = story.after_minutes(60).at(&named(n + 1)).creates(&next(n + 1), held);
            story.after_minutes(10).at(&named(n)).deletes_slowly(200, &json!({}))
        })
    }

    #[test]
    fn so_is_one_that_is_created_before_the_old_one_is_deleted() {
        let (sent, held) = (pools(["web", "db"]), pools(["db", "web"]));
        let replaced = |times| created_first(PULUMI, times, &held, |_| sent.clone());
        assert_eq!(replaced(3).verdict(), ["error recreate-loop properties.agentPoolProfiles"]);
        let finding = &replaced(3).findings()[0];
        assert!(
            finding["active"] == true && finding["resource"].as_str().unwrap().ends_with("shop-3")
        );
        replaced(1).is_innocent();
        created_first(PULUMI, 4, &held, |n| with(&sent, tagged(&n.to_string()))).is_innocent();
    }

    #[test]
    fn so_is_a_pool() {
        let (sent, held) =
            (properties(json!({"osSKU": "ubuntu"})), properties(json!({"osSKU": "Ubuntu"})));
        let pool = |n: usize| format!("agentPools/apps{n}");
        let story = Scenario::aks().by(PULUMI).child(&pool(0), |it| it.creates(&sent, &held));
        let story = story.times(3, |story, n| {
            let story = story.after_minutes(60).child(&pool(n + 1), |it| it.creates(&sent, &held));
            story.child(&pool(n), Scenario::deletes)
        });
        assert_eq!(
            story.verdict(),
            ["error recreate-loop properties.agentPoolProfiles[name=apps3].osSKU"]
        );
    }

    #[test]
    fn twins_that_are_made_and_torn_down_together_replace_nothing() {
        let each = |story: Scenario, act: &dyn Fn(Scenario) -> Scenario| {
            story.times(6, |story, n| act(story.at(&crate::support::cluster(&format!("twin-{n}")))))
        };
        each(each(Scenario::aks(), &|it| it.creates(&unset(), &unset())), &Scenario::deletes)
            .is_innocent();
    }

    #[test]
    fn a_field_forces_a_replacement_only_in_the_releases_where_it_does() {
        let held = properties(json!({"windowsProfile": {"adminUsername": "azureuser"}}));
        let story = |agent| created_first(agent, 3, &held, |_| properties(json!({})));
        let old = story("terraform-provider-azurerm/2.2.0 pulumi-azure/2.2.0");
        assert!(grounds(&old.findings()[0]).ends_with("forces-replacement"));
        assert!(old.text().contains("add windowsProfile to ignoreChanges"));
        for agent in [TERRAFORM, CROSSPLANE] {
            assert!(grounds(&story(agent).findings()[0]).starts_with("unsure"));
        }
    }

    #[test]
    fn a_rebuild_weeks_later_is_no_loop_and_one_at_each_weekly_apply_is() {
        let create = |story: Scenario| story.creates(&pools(["web", "db"]), &pools(["db", "web"]));
        let every = |days: i64| {
            create(Scenario::aks())
                .times(3, |story, _| create(story.after_minutes(days * 24 * 60).deletes()))
        };
        assert_eq!(every(21).findings(), [Value::Null; 0]);
        assert_eq!(every(7).verdict(), ["error recreate-loop properties.agentPoolProfiles"]);
    }

    #[test]
    fn a_pool_that_is_added_scaled_and_deleted_is_no_finding() {
        let pool = |count: u8| properties(json!({"mode": "User", "count": count}));
        let life = |story: Scenario, _| {
            let story = story.after_minutes(600).reads(&with_pool(json!({})));
            story.child("agentPools/gpu", |it| {
                it.creates(&pool(1), &pool(1)).sets(&pool(3)).deletes()
            })
        };
        for times in [1, 5] {
            assert_eq!(Scenario::aks().times(times, life).findings(), [Value::Null; 0]);
        }
    }

    #[test]
    fn one_read_that_misses_is_no_deletion_unless_the_next_write_creates() {
        let after_a_miss = |status| {
            let begun = Scenario::aks().creates(&unset(), &unset()).after_minutes(5);
            begun.finds_nothing().exchange("PUT", Some(&unset()), status, &unset()).reads(&unset())
        };
        after_a_miss(200).is_innocent();
        assert_eq!(after_a_miss(201).verdict(), ["warning recreate-loop -"]);
    }

    #[test]
    fn a_new_body_a_new_day_and_a_teardown_are_not_loops() {
        Scenario::aks()
            .times(4, |story, n| {
                story.creates(&tagged(&n.to_string()), &tagged(&n.to_string())).deletes()
            })
            .is_innocent();
        recreated(3, |story| story.after_minutes(12 * 60)).is_innocent();
        recreated(3, |story| story.at(GROUP).deletes().at(&crate::support::cluster("shop-aks")))
            .is_innocent();
    }
}

mod rejected_loop {
    use super::*;

    fn refused(times: usize, status: u16, code: &str, minutes: i64) -> Scenario {
        let error =
            json!({"code": code, "message": "The value of agentPoolProfile.vmSize is invalid."});
        Scenario::aks().times(times, |story, _| {
            story.after_minutes(minutes).gets_refused(
                &with_pool(json!({"vmSize": "x"})),
                status,
                error.clone(),
            )
        })
    }

    #[test]
    fn the_fifth_refusal_is_an_error_that_names_the_field() {
        refused(4, 400, "InvalidParameter", 1).is_innocent();
        assert_eq!(
            refused(5, 400, "InvalidParameter", 1).verdict(),
            ["error rejected-loop properties.agentPoolProfiles[name=system].vmSize"]
        );
    }

    #[test]
    fn a_field_that_the_request_lacks_is_placed_in_its_pool() {
        let refuse = |story: Scenario, _| {
            story.gets_refused(
                &json!({"properties": {}}),
                400,
                json!({"target": "agentPoolProfile.count"}),
            )
        };
        let findings =
            Scenario::aks().child("agentPools/apps", |story| story.times(5, refuse)).findings();
        assert_eq!(
            grounds(&findings[0]),
            "sure: properties.agentPoolProfiles[name=apps].count refused error-target"
        );
    }

    #[test]
    fn the_field_is_from_a_policy_the_target_or_else_what_the_write_would_change() {
        let named = |status, error: Value| {
            let sent = with(&with_pool(json!({"vmSize": "new", "maxPods": 30})), tagged("a"));
            let held = with(&with_pool(json!({"vmSize": "old", "maxPods": 30})), tagged("a"));
            let refuse = |story: Scenario, _| story.gets_refused(&sent, status, error.clone());
            grounds(&Scenario::aks().reads(&held).times(5, refuse).findings()[0])
        };
        let tested = json!([{"path": "type"}, {"path": "tags['costCenter']"}]);
        let denial = json!({"code": "RequestDisallowedByPolicy", "target": "shop-aks", "additionalInfo": [
            {"info": {"evaluationDetails": {"evaluatedExpressions": tested}}}
        ]});
        assert_eq!(named(403, denial), "sure: tags.costCenter refused policy-tests-it");
        assert_eq!(
            named(400, json!({"target": "agentPoolProfiles"})),
            "sure: properties.agentPoolProfiles refused error-target"
        );
        let size = "properties.agentPoolProfiles[name=system].vmSize refused would-change";
        assert_eq!(named(400, json!({"code": "InvalidParameter"})), format!("sure: {size}"));
        assert_eq!(named(400, json!({"message": "No quota for new."})), format!("sure: {size}"));
        assert_eq!(named(400, json!({"message": "It is stopped."})), format!("unsure: {size}"));
        assert_eq!(named(403, json!({"code": "ScopeLocked"})), format!("unsure: {size}"));
    }

    #[test]
    fn a_wait_for_a_dependency_is_a_note_while_it_is_short_or_once_it_has_cleared() {
        let in_use = |times| {
            let error = json!({"error": {"code": "InUseSubnetCannotBeDeleted"}});
            Scenario::unknown().times(times, |story, _| {
                story.after_minutes(2).exchange("DELETE", None, 400, &error)
            })
        };
        in_use(6).is_innocent();
        assert_eq!(in_use(12).verdict(), ["error rejected-loop -"]);
        in_use(12).deletes().is_innocent();
    }

    #[test]
    fn waiting_is_a_note() {
        for (status, code) in [
            (429, "Throttled"),
            (400, "ServicePrincipalNotFound"),
            (409, "AnotherOperationInProgress"),
        ] {
            let story = refused(30, status, code, 2);
            story.is_innocent();
            assert_eq!(story.findings()[0]["rule"], "rejected-loop");
        }
        assert_eq!(refused(30, 400, "PrincipalNotFound", 5).findings()[0]["severity"], "error");
        refused(8, 503, "Unavailable", 1).is_innocent();
        assert_eq!(refused(8, 503, "Unavailable", 5).findings()[0]["severity"], "error");
    }

    #[test]
    fn an_operation_that_keeps_failing_counts_and_one_that_succeeds_with_an_error_does_not() {
        let ending = |status| {
            Scenario::aks().times(5, |story, _| {
                story.starts(
                    &unset(),
                    &json!({"status": status, "error": {"code": "QuotaExceeded"}}),
                )
            })
        };
        assert_eq!(ending("Failed").verdict(), ["error rejected-loop -"]);
        assert!(
            ending("Succeeded").findings().iter().all(|finding| finding["rule"] != "rejected-loop")
        );
    }

    #[test]
    fn an_error_at_a_location_is_the_operations_unless_clients_retry_it() {
        let ending = |status| {
            let error = json!({"error": {"code": "PodDrainFailure"}});
            Scenario::aks()
                .times(5, |story, _| story.reads(&unset()).deletes_slowly(status, &error))
        };
        assert_eq!(ending(409).verdict(), ["error rejected-loop -"]);
        assert!(ending(409).findings()[0]["title"].as_str().unwrap().ends_with("PodDrainFailure"));
        let unknown = ending(503).report();
        assert_eq!(
            (&unknown["findings"], &unknown["totals"]["unseen_writes"]),
            (&json!([]), &json!(5))
        );
    }

    #[test]
    fn a_count_that_is_sent_back_as_it_was_read_does_not_make_refusals_differ() {
        let pool = |count: usize, pods: u8| with_pool(json!({"count": count, "maxPods": pods}));
        let story = Scenario::aks().times(5, |story, n| {
            story.reads(&pool(n, 30)).gets_refused(
                &pool(n, 60),
                400,
                json!({"code": "PropertyChangeNotAllowed"}),
            )
        });
        assert_eq!(
            story.verdict(),
            ["error rejected-loop properties.agentPoolProfiles[name=system].maxPods"]
        );
    }

    #[test]
    fn trying_something_new_each_time_is_no_loop() {
        Scenario::aks()
            .times(8, |story, n| {
                story.gets_refused(&tagged(&n.to_string()), 400, json!({"code": "Bad"}))
            })
            .is_innocent();
    }
}

mod dropped_field {
    use super::*;

    const POLICY: &str = "dropped-field properties.addonProfiles.azurepolicy";

    #[test]
    fn an_omitted_add_on_is_a_warning_and_one_error_however_often_it_is_denied() {
        let (policy, other) = (
            add_ons(json!({"azurepolicy": {"enabled": true}})),
            add_ons(json!({"omsagent": {"enabled": true}})),
        );
        let begun = || Scenario::aks().creates(&policy, &policy);
        assert_eq!(
            begun().puts(&other, &with(&policy, other.clone())).verdict(),
            [format!("warning {POLICY}")]
        );
        let denied = begun().times(6, |story, _| {
            story.gets_refused(&other, 403, json!({"code": "RequestDisallowedByPolicy"}))
        });
        let findings = denied.findings();
        assert_eq!(verdict(&findings[..1]), [format!("error {POLICY}")]);
        assert_eq!((findings.len(), &findings[1]["symptom_of"]), (2, &findings[0]["id"]));

        begun().sets(&add_ons(json!({"azurepolicy": {"enabled": false}}))).is_innocent();
        begun().gets_refused(&other, 400, json!({"code": "QuotaExceeded"})).is_innocent();
        begun()
            .exchange("PATCH", Some(&tagged("a")), 200, &with(&policy, tagged("a")))
            .is_innocent();
    }

    #[test]
    fn a_denial_is_laid_to_an_add_on_only_with_evidence() {
        let policy = add_ons(json!({"azurepolicy": {"enabled": true}}));
        let denied = |begun: Scenario, tested: Value| {
            let error =
                json!({"code": "RequestDisallowedByPolicy", "evaluatedExpressions": tested});
            let verdict = begun.gets_refused(&tagged("a"), 403, error).verdict();
            verdict.contains(&format!("error {POLICY}"))
        };
        let (joined, created) =
            (|| Scenario::aks().reads(&policy), || Scenario::aks().creates(&policy, &policy));
        assert!(!denied(joined(), json!([])));
        assert!(!denied(created(), json!([{"path": "tags[team]"}])));
        assert!(denied(
            joined(),
            json!([{"path": "properties.addonProfiles.azurepolicy.enabled"}])
        ));
    }

    #[test]
    fn a_providers_refusal_is_not_laid_to_a_policy() {
        let error = json!({"code": "InUseSubnetCannotBeDeleted"});
        let story =
            Scenario::unknown().reads(&subnets(&["a"])).gets_refused(&tagged("a"), 400, error);
        assert_eq!(story.verdict(), ["error dropped-field properties.subnets"]);
        assert!(!story.text().contains("Policy"));
    }

    #[test]
    fn a_lost_collection_is_an_error_and_a_removed_member_is_deliberate() {
        let begun = || Scenario::unknown().reads(&subnets(&["a", "b"]));
        assert_eq!(
            begun().puts(&tagged("a"), &with(&subnets(&[]), tagged("a"))).verdict(),
            ["error dropped-field properties.subnets"]
        );
        begun().sets(&subnets(&["a"])).sets(&subnets(&[])).is_innocent();
        let one = subnets(&["a"]);
        Scenario::unknown().creates(&one, &one).puts(&json!({}), &subnets(&[])).is_innocent();
        // As with the default rules of a security group, which no write has.
        begun().puts(&tagged("a"), &with(&subnets(&["a", "b"]), tagged("a"))).is_innocent();
    }
}

mod ignored_write {
    use super::*;

    fn changed(from: Value, to: Value, stored: Value) -> Scenario {
        let [from, to, stored] =
            [from, to, stored].map(|value| properties(json!({"setting": value})));
        Scenario::unknown().creates(&from, &from).puts(&to, &stored)
    }

    #[test]
    fn a_change_that_is_echoed_and_not_stored_is_a_warning() {
        assert_eq!(
            changed(json!(1), json!(2), json!(1)).verdict(),
            ["warning ignored-write properties.setting"]
        );
    }

    #[test]
    fn zero_false_and_a_public_key_are_values() {
        let key = |fill: &str| json!(format!("ssh-rsa AAAA{}==", fill.repeat(200)));
        for (from, to) in [(json!(2), json!(0)), (json!(true), json!(false)), (key("B"), key("C"))]
        {
            assert_eq!(
                changed(from.clone(), to, from).verdict(),
                ["warning ignored-write properties.setting"]
            );
        }
    }

    #[test]
    fn a_field_that_azure_has_never_shown_may_be_write_only() {
        let sent = |n: u8| properties(json!({"content": n}));
        let story = Scenario::unknown().creates(&sent(1), &json!({})).puts(&sent(2), &json!({}));
        story.is_innocent();
        assert!(story.text().contains("no read shows a value that was sent"));
    }

    #[test]
    fn the_same_value_in_another_form_is_not() {
        changed(json!("basic"), json!("standard"), json!("Standard")).is_innocent();
        changed(json!("1.31.2"), json!("1.32"), json!("1.32.6")).is_innocent();
        changed(json!("a"), json!("https://b.example"), json!("https://b.example/")).is_innocent();
        changed(json!(["a"]), json!(["b", "a"]), json!(["a", "b"])).is_innocent();
        changed(json!(""), json!("2026-01-01T00:00:00.000Z"), json!("2026-01-01T00:00:00Z"))
            .is_innocent();
    }

    #[test]
    fn another_amount_is_another_value_and_a_word_is_no_number() {
        let at = |key: &str, sent: Value, held: Value| {
            let state = |value: &Value| properties(json!({key: value}));
            Scenario::unknown().reads(&state(&json!("old"))).puts(&state(&sent), &state(&held))
        };
        for (key, sent, held) in [
            ("cpu", json!(1), json!(1.5)),
            ("cpu", json!("1"), json!("1.5")),
            ("cpu", json!([1]), json!([1.5])),
            ("size", json!("large"), json!(2)),
            ("version", json!("1.10"), json!("1.1")),
        ] {
            let found = at(key, sent.clone(), held).verdict();
            assert_eq!(found, [format!("warning ignored-write properties.{key}")], "{sent}");
        }
        at("cpu", json!(1), json!(1.0)).is_innocent();
        at("cpu", json!("0.50"), json!(0.5)).is_innocent();
        at("engineVersion", json!("11"), json!("11.4")).is_innocent();

        let [before, sent, held] =
            [json!(0), json!("CustomRole"), json!(1)].map(|it| properties(json!({"type": it})));
        let role = Scenario::of("Microsoft.DocumentDB/databaseAccounts/a/mongodbRoleDefinitions");
        role.reads(&before).puts(&sent, &held).is_innocent();
    }

    #[test]
    fn a_patch_merges_properties_and_replaces_tags() {
        let before = json!({"tags": {"a": "1"}, "properties": {"x": 1, "y": 1}});
        let patched = |after: Value| {
            Scenario::unknown().reads(&before).exchange(
                "PATCH",
                Some(&json!({"tags": {"b": "2"}, "properties": {"y": 2}})),
                200,
                &after,
            )
        };
        patched(json!({"tags": {"b": "2"}, "properties": {"x": 1, "y": 2}})).is_innocent();
        assert_eq!(
            patched(json!({"tags": {"b": "2"}, "properties": {"x": 1, "y": 1}})).verdict(),
            ["warning ignored-write properties.y"]
        );
    }
}
