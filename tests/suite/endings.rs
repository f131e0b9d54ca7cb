//! A finding keeps its id as it grows, ends when its fault is gone, and says why it ended.

use serde_json::{Value, json};

use crate::support::scenario::*;
use crate::support::{GROUP, Sandbox};

fn surge(settings: Value) -> Value {
    with_pool(json!({"upgradeSettings": settings}))
}

fn held() -> Value {
    surge(json!({"maxSurge": "10%"}))
}

fn looping() -> Scenario {
    Scenario::aks().loops(&surge(json!({})), &held())
}

fn ending(story: &Scenario) -> Value {
    let error =
        story.findings().into_iter().find(|finding| finding["severity"] == "error").unwrap();
    assert_eq!(error["active"], error.get("ended").is_none());
    error["ended"].clone()
}

#[test]
fn a_loop_says_why_it_ended() {
    let retagged = with(&held(), json!({"tags": {"a": "b"}}));
    let cases = [
        (looping(), Value::Null),
        (looping().by(AZ).sets(&retagged), Value::Null),
        (looping().sets(&held()), json!("resolved")),
        (looping().by(AZ).sets(&surge(json!({}))), json!("resolved")),
        (looping().after_minutes(5).reads(&surge(json!({}))), json!("resolved")),
        (looping().puts(&with(&retagged, surge(json!({}))), &retagged), Value::Null),
        (Scenario::aks().loops(&held(), &held()).sets(&retagged), json!("moved-on")),
        (looping().by(AZ).deletes(), json!("deleted")),
        (looping().after_minutes(5).finds_nothing(), json!("deleted")),
        (looping().at(GROUP).deletes(), json!("deleted")),
        (looping().after_minutes(65).reads(&held()), json!("quiet")),
    ];
    for (at, (story, why)) in cases.iter().enumerate() {
        assert_eq!(&ending(story), why, "case {at}");
    }
    let mended = &cases[3].0;
    assert!(
        mended.text().contains("(ended: the difference is gone)")
            && !mended.text().contains("fix:")
    );
}

#[test]
fn a_pools_loop_ends_when_a_write_to_its_cluster_mends_it_and_the_reverse() {
    let pool = |settings: Value| properties(json!({"mode": "System", "upgradeSettings": settings}));
    let on_pool = |story: Scenario, sent: Value, stored: Value| {
        story.child("agentPools/system", |story| {
            story.reads(&pool(json!({"maxSurge": "10%"}))).puts(&pool(sent), &pool(stored))
        })
    };
    let pool_loop = Scenario::aks()
        .reads(&held())
        .times(3, |story, _| on_pool(story, json!({}), json!({"maxSurge": "10%"})));
    assert_eq!(ending(&pool_loop.by(AZ).reads(&held()).sets(&surge(json!({})))), "resolved");
    assert_eq!(ending(&on_pool(looping().by(AZ), json!({}), json!({}))), "resolved");
}

#[test]
fn a_burst_ends_when_the_operator_goes_back_to_its_resync() {
    let burst = Scenario::aks().by(ASO).loops(&held(), &held());
    let story = burst.times(3, |story, _| story.after_minutes(55).sets(&held()));
    assert_eq!((ending(&story), story.verdict().len()), (json!("resyncing"), 1));
}

#[test]
fn replacing_ends_when_the_resource_stays_deleted() {
    let create = |story: Scenario| story.creates(&surge(json!({})), &held());
    let replaced = || create(Scenario::aks()).times(2, |story, _| create(story.deletes()));
    assert_eq!(
        (ending(&replaced()), ending(&replaced().deletes())),
        (Value::Null, json!("deleted"))
    );
}

/// `a` and `b` move together at first, and then `b` goes on alone.
fn two_fields(rounds: usize) -> Scenario {
    let tags = |a: usize, b: usize| json!({"tags": {"a": a.to_string(), "b": b.to_string()}});
    Scenario::aks().reads(&tags(0, 0)).times(rounds, |story, n| {
        let story = story.by(AZAPI).sets(&tags(usize::from(n < 3), 1));
        story.by(TERRAFORM).sets(&tags(0, 0))
    })
}

#[test]
fn a_finding_keeps_its_id_as_it_grows() {
    let ids =
        |rounds| two_fields(rounds).findings().iter().map(|it| it["id"].clone()).collect::<Value>();
    for rounds in 1..9 {
        assert_eq!(ids(rounds), json!(["flip-flop-2"]), "{rounds}");
    }
}

#[test]
fn an_ignore_for_one_field_leaves_the_fight_over_another() {
    let sandbox = Sandbox::new();
    sandbox.write("log.har", two_fields(3).har());
    sandbox.write("armtap.toml", "[[ignore]]\npath = 'tags.a'");
    let [finding] = &sandbox.findings(&["log.har"])[..] else { panic!("not one finding") };
    assert_eq!(finding["suspects"].as_array().unwrap().len(), 1);
    assert!(
        finding["fix"]["snippet"].as_str().unwrap().contains(r#"ignore_changes = [tags["b"]]"#)
    );

    sandbox.write("armtap.toml", "[[ignore]]\npath = 'tags.a'\n[[ignore]]\npath = 'tags.b'");
    assert_eq!(sandbox.findings(&["log.har"]), Vec::<Value>::new());
}

#[test]
fn an_edit_during_a_loop_does_not_take_the_blame_for_it() {
    let cidr = properties(json!({"networkProfile": {"podCidr": "192.0.2.0/24"}}));
    let (bare, stored) = (surge(json!({})), with(&held(), cidr.clone()));
    let story = Scenario::aks().loops(&with(&bare, cidr), &stored).loops(&bare, &stored);
    assert_eq!(story.verdict(), [format!("error write-loop {}", crate::support::SURGE)]);
}

#[test]
fn a_refused_creation_is_no_deletion() {
    let refuse = |story: Scenario, _| {
        story.finds_nothing().gets_refused(&held(), 400, json!({"code": "Bad"}))
    };
    assert_eq!(ending(&Scenario::aks().times(5, refuse)), Value::Null);
}

#[test]
fn a_loss_ends_when_what_was_lost_is_back() {
    let subnet = json!({"name": "a", "properties": {"prefix": "a"}});
    let whole = properties(json!({"subnets": [subnet]}));
    let lost =
        || Scenario::unknown().reads(&whole).puts(&json!({}), &properties(json!({"subnets": []})));
    assert_eq!(ending(&lost()), Value::Null);
    assert_eq!(ending(&lost().child("subnets/a", |story| story.sets(&subnet))), "resolved");
}

#[test]
fn a_loop_does_not_end_with_the_flip_flop_that_it_grew_out_of() {
    let (ours, theirs) = (json!({"tags": {"a": "1"}}), json!({"tags": {"a": "2"}}));
    let story = Scenario::aks()
        .reads(&theirs)
        .times(4, |story, _| story.sets(&theirs).puts(&ours, &theirs))
        .times(3, |story, _| story.puts(&ours, &theirs));
    let first = &story.findings()[0];
    assert_eq!([&first["rule"], &first["severity"]], ["write-loop", "error"]);
    assert_eq!(first["active"], true);
}
