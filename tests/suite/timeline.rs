//! Which read is a write's before and after, and who gets the credit for a change.

use serde_json::{Value, json};

use crate::support::scenario::*;
use crate::support::{GROUP, Sandbox, cluster};

fn owned_by(owner: &str) -> Value {
    json!({"tags": {"owner": owner}, "properties": {}})
}

fn tools(finding: &Value) -> Vec<&str> {
    let writers = finding["writers"].as_array().unwrap().iter();
    writers.map(|writer| writer["tool"].as_str().unwrap()).collect()
}

/// Terraform puts `owner` back three times, each time after `other` has changed it.
fn fought_over(other: impl Fn(Scenario) -> Scenario) -> Scenario {
    Scenario::aks().reads(&owned_by("dev")).times(3, |story, _| {
        let story = other(story.after_minutes(5).by(AZ)).by(TERRAFORM);
        story.reads(&owned_by("ops")).sets(&owned_by("dev"))
    })
}

#[test]
fn a_read_that_overlaps_a_write_is_not_the_state_before_it() {
    let story = Scenario::unknown().reads(&owned_by("first")).times(4, |story, n| {
        let state = owned_by(&n.to_string());
        let slow_read = story.after_minutes(3).reads(&state).but(|read| read["time"] = 3000.into());
        slow_read.puts_at_once(&state, &state)
    });
    story.is_innocent();
    assert_eq!(story.findings(), Vec::<Value>::new());
}

#[test]
fn a_read_that_comes_long_after_a_write_is_not_its_result() {
    let read_after = |minutes| {
        let written = Scenario::aks()
            .reads(&owned_by("a"))
            .starts(&owned_by("b"), &json!({"status": "Succeeded"}));
        written.after_minutes(minutes).reads(&owned_by("c")).verdict()
    };
    assert_eq!(read_after(10), ["warning ignored-write tags.owner"]);
    assert_eq!(read_after(120), [""; 0]);
}

#[test]
fn a_write_that_nobody_saw_finish_is_not_judged_on_a_read_that_may_be_stale() {
    let echo = with(&owned_by("b"), json!({"properties": {"provisioningState": "Updating"}}));
    let story =
        Scenario::unknown().reads(&owned_by("a")).exchange("PUT", Some(&owned_by("b")), 201, &echo);
    let stale = story.reads(&owned_by("a"));
    assert_eq!(stale.findings(), Vec::<Value>::new());
    assert!(stale.text().contains("Not judged: 1 write whose effect no read shows"));
    stale.reads(&owned_by("b")).is_innocent();
}

#[test]
fn an_expanded_read_is_not_compared_with_a_plain_one() {
    let story = Scenario::unknown().times(8, |story, n| {
        let state = owned_by(&n.to_string());
        let expanded =
            with(&owned_by("x"), properties(json!({"view": {"disks": [{"name": "os"}]}})));
        let expand = |read: &mut Value| {
            read["request"]["url"] =
                format!("{}&$expand=view", read["request"]["url"].as_str().unwrap()).into()
        };
        story
            .reads(&with(&expanded, json!({"location": null, "tags": {"owner": format!("x{n}")}})))
            .but(expand)
            .sets(&state)
    });
    story.is_innocent();
    assert_eq!(story.findings(), Vec::<Value>::new());
}

#[test]
fn the_tags_api_writes_to_the_resource_that_it_is_called_on() {
    let story = fought_over(|story| {
        let tags = json!({"properties": {"tags": {"owner": "ops"}}});
        let merge = with(&tags, json!({"operation": "Merge"}));
        story.child("providers/Microsoft.Resources/tags/default", |story| {
            story.exchange("PATCH", Some(&merge), 200, &tags)
        })
    });
    assert_eq!(story.verdict(), ["error flip-flop tags.owner"]);
    assert_eq!(tools(&story.findings()[0]), ["azurerm", "az"]);
}

#[test]
fn the_tags_api_is_in_the_scope_of_its_resource() {
    let (sandbox, origin) = (Sandbox::new(), crate::support::net::Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    for id in [cluster("a"), GROUP.to_owned()] {
        server.client().put(
            &format!("{id}/providers/Microsoft.Resources/tags/default"),
            &json!({"properties": {}}),
        );
    }
    let omitted: Value =
        sandbox.exported().iter().map(|entry| entry["request"]["omitted"].clone()).collect();
    assert_eq!(omitted, json!([null, "out-of-scope"]));
}

#[test]
fn an_action_gets_the_credit_for_what_the_next_read_shows_unless_that_is_late() {
    let acted = |action: &str, minutes| {
        let act = |story: Scenario| story.exchange("POST", None, 200, &json!({}));
        fought_over(|story| story.child(action, act).after_minutes(minutes)).findings().remove(0)
    };
    assert_eq!(tools(&acted("reassign", 1)), ["azurerm", "az"]);
    for finding in [acted("reassign", 120), acted("listKeys", 1)] {
        assert_eq!(finding["suspects"][0]["cause"], "outside-change");
    }
}

#[test]
fn actions_alone_are_no_fight() {
    let story = Scenario::unknown().reads(&owned_by("0")).times(12, |story, n| {
        let acted = story.child("toggle", |story| story.exchange("POST", None, 200, &json!({})));
        acted.reads(&owned_by(&((n + 1) % 2).to_string()))
    });
    assert_eq!(story.findings(), Vec::<Value>::new());
}

#[test]
fn a_write_through_a_childs_url_changes_the_parent() {
    let policies = |ids: &[&str]| {
        properties(
            json!({"accessPolicies": ids.iter().map(|id| json!({"objectId": id})).collect::<Value>()}),
        )
    };
    let story =
        Scenario::of("Microsoft.KeyVault/vaults").reads(&policies(&["a"])).times(4, |story, _| {
            let add = |story: Scenario| {
                story.exchange("PUT", Some(&policies(&["b"])), 200, &policies(&["a", "b"]))
            };
            let added = story
                .after_minutes(60)
                .child("accessPolicies/add", add)
                .reads(&policies(&["a", "b"]));
            added.after_minutes(60).sets(&policies(&["a"]))
        });
    assert_eq!(story.verdict(), ["error flip-flop properties.accessPolicies[1]"]);
    assert!(story.text().contains("[two-urls]") && !story.text().contains("outside"));
}

#[test]
fn a_name_is_one_name_escaped_or_not() {
    let in_group = |group: &str| cluster("shop-aks").replace("shop-rg", group);
    let story =
        Scenario::aks().at(&in_group("rg(eu)")).reads(&owned_by("dev")).times(3, |story, _| {
            let story = story.by(AZ).at(&in_group("rg%28eu%29")).sets(&owned_by("ops"));
            story.by(TERRAFORM).at(&in_group("rg(eu)")).sets(&owned_by("dev"))
        });
    assert_eq!(story.verdict(), ["error flip-flop tags.owner"]);
    assert_eq!(tools(&story.findings()[0]), ["azurerm", "az"]);
}

#[test]
fn a_type_that_is_named_like_an_operation_is_a_resource() {
    let url = |template: &str| properties(json!({"urlTemplate": template}));
    let story = Scenario::of("Microsoft.ApiManagement/service/s/apis/a/operations")
        .loops(&url("a"), &url("b"));
    assert_eq!(story.verdict()[0], "error write-loop properties.urlTemplate");
}

#[test]
fn a_childs_findings_go_on_when_its_parent_is_first_read() {
    let rule = |access: &str| json!({"name": "ssh", "properties": {"access": access}});
    let fight = |story: Scenario| {
        story.child("securityRules/ssh", |story| {
            story.reads(&rule("Deny")).times(3, |story, _| {
                story.by(AZAPI).sets(&rule("Allow")).by(TERRAFORM).sets(&rule("Deny"))
            })
        })
    };
    let before = fight(Scenario::of("Microsoft.Network/networkSecurityGroups"));
    let id = before.findings()[0]["id"].clone();
    let after = fight(before.reads(&properties(json!({"securityRules": [rule("Deny")]}))));
    assert_eq!(
        after.verdict(),
        ["error flip-flop properties.securityRules[name=ssh].properties.access"]
    );
    let finding = &after.findings()[0];
    assert_eq!(
        (&finding["id"], &finding["count"], &finding["active"]),
        (&id, &json!(12), &json!(true))
    );
}

#[test]
fn the_last_line_counts_what_was_not_judged() {
    let batch = |method: &str| {
        let body = json!({"requests": [{"httpMethod": method, "url": cluster("a")}]});
        Scenario::aks().at("/batch").exchange("POST", Some(&body), 200, &json!({})).text()
    };
    assert!(
        batch("PUT").contains("Not judged: 1 request to /batch")
            && !batch("GET").contains("Not judged")
    );

    let (sandbox, origin) = (Sandbox::new(), crate::support::net::Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    server.client().put(GROUP, &json!({}));
    let report = sandbox.armtap(&["report"]).out.replace('\n', " ");
    assert!(
        report.contains("Not judged: 1 write outside the scope") && report.contains("--scope all"),
        "{report}"
    );
}

#[test]
#[should_panic = "judged_writes"]
fn a_story_of_which_nothing_is_judged_is_not_innocent() {
    Scenario::aks().exchange("PUT", Some(&owned_by("a")), 202, &Value::Null).is_innocent();
}

#[test]
fn a_write_that_was_never_sent_is_counted_and_shown_and_changes_no_finding() {
    let (sent, held) = (owned_by("ours"), owned_by("theirs"));
    let story = Scenario::unknown().reads(&held).times(3, |story, _| {
        let story = story.cannot_send(&owned_by("other"));
        story.starts(&sent, &json!({"status": "Succeeded"})).cannot_send(&sent).reads(&held)
    });
    let report = story.report();
    let counts = ["writes", "judged_writes", "unsent_writes", "unanswered_writes"];
    assert_eq!(counts.map(|name| &report["totals"][name]), [9, 3, 6, 0]);
    assert_eq!(story.verdict(), Scenario::unknown().loops(&sent, &held).verdict());
    assert_eq!(report["findings"][0]["count"], 3);

    let only = Scenario::unknown().cannot_send(&sent);
    for (command, expected) in [
        (&["report", "-"][..], "1 write never reached Azure"),
        (&["report", "--format=html", "-"], "was not sent; Azure never received it"),
        (&["log", "-"], "PUT      -"),
        (&["show", "1", "--file=-"], "Not sent; Azure never received it"),
    ] {
        let out = Sandbox::new().piped(command, only.har()).out;
        assert!(out.contains(expected), "{command:?}: {out}");
        assert!(!out.contains("unknown outcome") && !out.contains("outcome is unknown"), "{out}");
    }
}
