//! `changes` and `blame`: who changed what, and when, from the commands and from the API.

use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::scenario::*;
use crate::support::*;

const FIRST: &str = "aaaaaaaa-0000-4000-8000-000000000001";
const SECOND: &str = "aaaaaaaa-0000-4000-8000-000000000002";

pub fn tagged(owner: &str) -> Value {
    with(&with_pool(json!({"count": 1})), json!({"tags": {"owner": owner}}))
}

/// A change as its kind, its writer's tool, and its fields.
fn gist(change: &Value) -> String {
    let fields = change["fields"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap());
    let fields = if change["kind"] == "created" { Vec::new() } else { fields.collect() };
    let who = change["writer"]["tool"].as_str().unwrap_or("unknown");
    format!("{} {who} {}", change["kind"].as_str().unwrap(), fields.join(" ")).trim().to_owned()
}

pub fn changes(story: &Scenario, options: &[&str]) -> Vec<String> {
    story
        .armtap(&[&["changes", "--format=json"], options].concat())
        .lines()
        .iter()
        .map(gist)
        .collect()
}

/// Two days of one cluster, and a neighbour.
fn life() -> Scenario {
    let window = |day: &str| json!({"properties": {"timeInWeek": [{"day": day}]}});
    Scenario::aks()
        .person(FIRST)
        .creates(&tagged("a"), &tagged("a"))
        .sets(&tagged("a"))
        .after_minutes(60)
        .person(SECOND)
        .sets(&tagged("b"))
        .child("maintenanceConfigurations/default", |it| {
            it.creates(&window("Monday"), &window("Monday"))
        })
        .after_minutes(24 * 60)
        .reads(&tagged("portal"))
        .by(AZ)
        .child("stop", |it| it.exchange("POST", None, 202, &json!({})))
        .child("listClusterUserCredential", |it| it.exchange("POST", None, 200, &json!({})))
        .deletes()
        .at(&cluster("other"))
        .creates(&tagged("x"), &tagged("x"))
}

#[test]
fn every_kind_of_change_is_listed_in_order_and_nothing_else() {
    let expected = [
        "created azurerm",
        "changed azurerm tags.owner",
        "created azurerm",
        "changed unknown tags.owner",
        "action az",
        "deleted az",
    ];
    assert_eq!(changes(&life(), &["--resource=shop-aks"]), expected);
    let all = life().armtap(&["changes", "--format=json"]).lines();
    assert_eq!(all.len(), expected.len() + 1);
    assert_eq!(all[1]["fields"], json!([{"path": "tags.owner", "from": "a", "to": "b"}]));
    assert_eq!(
        (&all[2]["resource"], &all[4]["action"]),
        (&json!(cluster("shop-aks")), &json!("stop"))
    );
    assert!(all[2]["child"].as_str().unwrap().ends_with("maintenanceConfigurations/default"));
}

#[test]
fn a_filter_picks_from_the_answer_so_that_a_change_keeps_its_old_value() {
    let picked = |option: &str| changes(&life(), &["--resource=shop-aks", option]);
    assert_eq!(picked("--until=2026-03-01T09:30:00Z"), ["created azurerm"]);
    assert_eq!(
        picked("--since=2026-03-02"),
        ["changed unknown tags.owner", "action az", "deleted az"]
    );
    assert_eq!(picked("--method=post"), ["action az"]);
    assert_eq!(picked("--writer=unknown"), ["changed unknown tags.owner"]);
    assert_eq!(
        picked(&format!("--writer=azurerm {SECOND}")),
        ["changed azurerm tags.owner", "created azurerm"]
    );
    life().armtap(&["changes", "--run=none"]).expect(0, "no such change");
    life().armtap(&["changes", "--resource=none"]).expect(3, "no ARM traffic matches");
    life().armtap(&["report", "--writer=nobody"]).expect(3, "no ARM traffic matches");
}

#[test]
fn a_pool_has_its_own_changes_whichever_url_made_them() {
    let story = Scenario::aks()
        .reads(&tagged("a"))
        .sets(&tagged("b"))
        .sets(&with(&tagged("c"), with_pool(json!({"count": 2}))));
    assert_eq!(
        changes(&story, &["--resource=system"]),
        ["changed azurerm properties.agentPoolProfiles[name=system].count"]
    );
}

#[test]
fn two_people_under_one_application_are_told_apart_and_can_be_named() {
    let sandbox = Sandbox::new();
    sandbox.write("log.har", life().har());
    let text = sandbox.armtap(&["blame", "shop-aks", "log.har", "--field=tags.owner"]).out;
    assert!(text.contains(FIRST) && text.contains(SECOND) && !text.contains("location"), "{text}");

    sandbox.write(
        "armtap.toml",
        format!("[writers]\n\"{}\" = \"Night shift\"", SECOND.to_uppercase()),
    );
    let named = sandbox
        .armtap(&[
            "changes",
            "log.har",
            "--writer=night shift",
            "--method=PUT",
            "--resource=shop-aks",
        ])
        .out;
    assert_eq!(named.matches("Night shift (Terraform azurerm)").count(), 2, "{named}");
    assert!(!named.contains(FIRST));
    for format in ["--format=jsonl", "--format=har"] {
        let export = sandbox.armtap(&["export", "log.har", "--writer=night", format]).out;
        assert!(export.contains(SECOND) && !export.contains("Night"));
    }
}

#[test]
fn blame_says_that_a_resource_was_deleted_also_with_its_group() {
    let made = || Scenario::aks().creates(&tagged("a"), &tagged("a"));
    let deletion = |story: &Scenario| {
        story.armtap(&["blame", "shop-aks", "--format=json"]).json()["resources"][0]["deleted"]
            .clone()
    };
    assert_eq!(deletion(&made()), Value::Null);
    assert_eq!(deletion(&made().by(AZ).deletes())["writer"]["tool"], "az");
    assert_eq!(deletion(&made().deletes().creates(&tagged("a"), &tagged("a"))), Value::Null);

    let with_group = made().by(AZ).at(GROUP).deletes();
    assert_eq!(deletion(&with_group)["deleted_with"], GROUP);
    assert!(
        with_group.armtap(&["blame", "shop-aks"]).out.contains("deleted: with the group shop-rg")
    );
    assert_eq!(changes(&with_group, &["--resource=shop-aks"]), ["created azurerm", "deleted az"]);
}

#[test]
fn what_may_hide_a_change_is_said() {
    let story =
        Scenario::aks().reads(&tagged("a")).exchange("PUT", Some(&tagged("b")), 0, &json!({}));
    story.armtap(&["changes"]).expect(0, "more may have changed: 1 write");
}

#[test]
fn a_long_list_shows_the_member_that_changed() {
    let ranges = |last: &str| {
        let all: Vec<_> =
            (0..150).map(|n| format!("10.0.{n}.0/24")).chain([last.to_owned()]).collect();
        properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": all}}))
    };
    let story = Scenario::aks().reads(&ranges("192.0.2.1/32")).sets(&ranges("192.0.2.2/32"));
    for command in [&["changes"][..], &["blame", "shop-aks"], &["report", "--format=html"]] {
        assert!(story.armtap(command).out.contains("192.0.2.2/32"), "{command:?}");
    }
}

#[test]
fn the_api_answers_as_the_commands_do() {
    let sandbox = Sandbox::new();
    sandbox.piped(&["import", "-"], life().har()).expect(0, "imported");
    let server = sandbox.serve(&Origin::aks(), &[]);
    for filter in
        ["resource=shop-aks", "since=2026-03-02", "until=2026-03-02", "writer=az", "method=DELETE"]
    {
        let lines = sandbox.armtap(&["changes", "--format=json", &format!("--{filter}")]).out;
        assert!(
            !lines.is_empty() && lines == text(&server.get(&format!("/v1/changes?{filter}"))),
            "{filter}"
        );
        let log = sandbox.armtap(&["log", "--format=json", &format!("--{filter}")]).lines();
        assert_eq!(
            text(&server.get(&format!("/v1/export?{filter}"))).lines().count(),
            log.len(),
            "{filter}"
        );
    }
    let blame =
        sandbox.armtap(&["blame", "shop-aks", "--field=tags.owner", "--format=json"]).json();
    assert_eq!(blame["resources"][0]["fields"][0]["count"], 3);
    assert_eq!(server.json("/v1/blame?resource=shop-aks&field=tags.owner"), blame);
    assert_eq!(server.json("/v1/blame")["parameter"], "resource");
    assert_eq!(server.json("/v1/changes?until=soon")["parameter"], "until");
    assert_eq!(server.json("/v1/changes?limit=1")["parameter"], "limit");
    assert_eq!(server.get("/v1/blame?resource=none").status(), 404);
}

#[test]
fn findings_and_resources_come_in_pages_on_request() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    (0..5).for_each(|n| server.client().apply_four_times(&cluster(&format!("c{n}"))));
    for list in ["findings", "resources"] {
        let (whole, mut joined, mut cursor) =
            (server.json(&format!("/v1/{list}")), Vec::new(), json!(0));
        assert!(whole.get("next_cursor").is_none());
        while !cursor.is_null() {
            let page = server.json(&format!("/v1/{list}?limit=2&cursor={cursor}"));
            assert!(page[list].as_array().unwrap().len() <= 2);
            joined.extend(page[list].as_array().unwrap().clone());
            cursor = page["next_cursor"].clone();
        }
        assert!(joined.len() == 5 && json!(joined) == whole[list]);
    }
    assert_eq!(server.json("/v1/findings?limit=0")["parameter"], "limit");
    assert_eq!(server.json("/v1/findings?method=PATCH")["findings"], json!([]));
    assert_eq!(
        server.json("/v1/findings?method=PUT&writer=azurerm&resource=c3")["findings"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}
