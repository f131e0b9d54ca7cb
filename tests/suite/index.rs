//! The index gives what the whole log gives, whatever has happened to it.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::frozen::with_version_1_store;
use crate::support::net::*;
use crate::support::scenario::*;
use crate::support::*;

const NAMES: [&str; 8] =
    ["system", "pools", "listed", "gone", "renamed", "grouped", "shop-rg", "default"];

fn tagged(value: usize) -> Value {
    with(&with_pool(json!({"count": 1})), json!({"tags": {"n": value.to_string()}}))
}

/// Reads of other resources, of 100 KB each.
fn noise(story: Scenario, count: usize) -> Scenario {
    let path = |n| {
        format!(
            "/subscriptions/s/resourceGroups/far/providers/Microsoft.ContainerService/managedClusters/noise{n}"
        )
    };
    story.times(count, |story, n| {
        story.at(&path(n % 3)).reads(&json!({"location": "west ".repeat(20_000)}))
    })
}

/// Each way in which one exchange bears on a resource that its URL does not name.
fn round(story: Scenario, n: usize) -> Scenario {
    let (list, other_group) =
        (cluster("").trim_end_matches('/').to_owned(), GROUP.replace("shop-rg", "brief-rg"));
    let listed = with(
        &tagged(n + 100),
        json!({"id": cluster("listed"), "properties": {"provisioningState": "Succeeded"}}),
    );
    let failed = json!({"status": "Failed", "error": {"code": "Quota", "message": "too many"}});
    let story = story
        .at(&cluster("loop"))
        .puts(
            &with_pool(json!({"upgradeSettings": {}})),
            &with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}})),
        )
        .at(&cluster("pools"))
        .reads(&tagged(n))
        .starts(&tagged(n + 50), &failed)
        .child("agentPools/system", |it| {
            it.sets(&json!({"properties": {"mode": "System", "count": n}}))
        })
        .child("maintenanceConfigurations/default", |it| {
            it.sets(&json!({"properties": {"hour": n}}))
        })
        .child("providers/Microsoft.Resources/tags/default", |it| {
            it.sets(&json!({"properties": {"tags": {"t": n.to_string()}}}))
        })
        .child("start", |it| it.exchange("POST", None, 202, &json!({})))
        .at(&cluster("listed"))
        .sets(&tagged(n))
        .at(&list)
        .exchange("GET", None, 200, &json!({"value": [listed]}))
        .at(&cluster("gone"))
        .creates(&tagged(n), &tagged(n))
        .deletes_slowly(204, &json!({}))
        .at(&cluster(&format!("renamed-{n}")))
        .deletes()
        .at(&cluster(&format!("renamed-{}", n + 1)))
        .creates(&tagged(0), &tagged(0))
        .at(&cluster("grouped").replace(GROUP, &other_group))
        .creates(&tagged(n), &tagged(n))
        .at(&other_group)
        .deletes_slowly(200, &json!({}));
    noise(story, 3)
}

fn answers(sandbox: &Sandbox, files: &[&str]) -> Vec<String> {
    let ask = |name: &&str| {
        let changes =
            sandbox.armtap(&[&["changes", "--format=json", "--resource", name], files].concat());
        let blame = sandbox.armtap(&[&["blame", name, "--format=json"], files].concat());
        assert!(
            changes.code == 0 && blame.code == 0 && !changes.out.is_empty(),
            "{name}: {changes:?}"
        );
        changes.out + &blame.out
    };
    NAMES.iter().map(ask).collect()
}

fn index_files(sandbox: &Sandbox) -> Vec<std::path::PathBuf> {
    fs::read_dir(sandbox.path("data/store/index"))
        .into_iter()
        .flatten()
        .map(|it| it.unwrap().path())
        .collect()
}

#[test]
fn through_the_index_each_resource_has_the_history_that_the_whole_log_gives() {
    let (sandbox, mut story) = (Sandbox::new(), Scenario::aks());
    // Each import adds a shelf, so some get merged.
    for n in 0..10 {
        story = round(story.after_minutes(1), n);
        sandbox.piped(&["import", "-"], story.har()).expect(0, "imported");
        story.entries.clear();
    }
    assert!((3..8).contains(&index_files(&sandbox).len()), "{:?}", index_files(&sandbox));
    // This is too little to be indexed.
    sandbox
        .piped(&["import", "-"], story.at(&cluster("pools")).sets(&tagged(99)).har())
        .expect(0, "imported");
    sandbox.write("whole.jsonl", sandbox.armtap(&["export"]).out);
    let expected = answers(&sandbox, &["whole.jsonl"]);
    assert_eq!(answers(&sandbox, &[]), expected);

    let server = sandbox.serve(&Origin::aks(), &[]);
    assert_eq!(answers(&sandbox, &[]), expected);
    let findings = server.json("/v1/findings")["findings"].as_array().unwrap().clone();
    assert!(findings.iter().any(|it| it["resource"] == cluster("renamed-10")), "{findings:?}");
    for finding in findings {
        let page =
            text(&server.get(&format!("/?resource={}", finding["resource"].as_str().unwrap())));
        let id = finding.get("symptom_of").unwrap_or(&finding["id"]);
        assert!(page.contains(&format!("id={id}")), "{finding}");
    }
    drop(server);

    for damage in
        [|bytes: &mut Vec<u8>| bytes.truncate(bytes.len() / 2), |bytes: &mut Vec<u8>| bytes.fill(0)]
    {
        for is_manifest in [false, true] {
            let file = index_files(&sandbox)
                .into_iter()
                .find(|it| it.ends_with("manifest") == is_manifest)
                .unwrap();
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
            assert_eq!(answers(&sandbox, &[]), expected);
        }
    }
}

#[test]
fn a_released_store_gains_its_index_however_often_that_is_killed() {
    let sandbox = with_version_1_store();
    let story = Scenario::aks()
        .after_minutes(365 * 24 * 60)
        .times(4, |story, n| noise(round(story, n), 60));
    sandbox.piped(&["import", "-"], story.har()).expect(0, "imported");
    let log = sandbox.armtap(&["export"]).out;
    sandbox.write("whole.jsonl", &log);
    let blame = |files: &[&str]| {
        sandbox.armtap(&[&["blame", "shop-rg", "--format=json"], files].concat()).json()
    };
    let expected = blame(&["whole.jsonl"]);

    // Once for each file that it makes: a shelf that is half written, one that is not listed yet.
    let mut kills = 0;
    for files in 1..=4 {
        fs::remove_dir_all(sandbox.path("data/store/index")).unwrap();
        let mut child = sandbox.command(&["runs"]).spawn().unwrap();
        while index_files(&sandbox).len() < files && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        _ = child.kill();
        kills += usize::from(!child.wait().unwrap().success());
        assert_eq!(blame(&[]), expected);
        assert!(index_files(&sandbox).len() >= 4);
    }
    assert!(kills >= 3);
    assert!(sandbox.armtap(&["export"]).out == log);
}

#[test]
fn what_retention_cuts_leaves_the_index_too() {
    let sandbox = Sandbox::new();
    sandbox.piped(&["import", "-"], round(Scenario::aks(), 0).har()).expect(0, "imported");
    assert_eq!(index_files(&sandbox).len(), 2);
    sandbox.armtap(&["run", "--max-age=1d", "--", env!("CARGO_BIN_EXE_armtap"), "--version"]);
    sandbox.armtap(&["changes", "--resource=pools"]).expect(3, "no ARM traffic matches");
    assert_eq!(index_files(&sandbox).len(), 1);
}
