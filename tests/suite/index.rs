//! Reading a part of the log gives what the whole log gives, whatever has happened to the index.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::scenario::*;
use crate::support::*;

/// One of them has the other's pool in its name.
const CLUSTERS: [&str; 4] = ["prod", "aks-gpu", "brief", "named-0"];
const QUERIES: [&str; 8] =
    ["prod", "gpu", "system", "brief", "named", "brief-rg", "default", "nothing"];

fn document(value: usize) -> Value {
    let pools = json!([
        {"name": "system", "mode": "System", "count": 1},
        {"name": "gpu", "mode": "User", "count": value % 2},
    ]);
    with(
        &properties(json!({"agentPoolProfiles": pools})),
        json!({"tags": {"n": value.to_string()}}),
    )
}

fn brief_group() -> String {
    GROUP.replace("shop-rg", "brief-rg")
}

/// Something that happens to a cluster. Many bear on a resource that their URL does not name.
fn step(story: Scenario, rng: &mut Rng) -> Scenario {
    let (name, n) = (rng.choice(CLUSTERS).unwrap(), rng.usize(..3));
    let id = match name {
        "brief" => cluster(name).replace(GROUP, &brief_group()),
        _ => cluster(name),
    };
    let (sent, story) = (document(n), story.after_minutes(rng.choice([0, 2, 15, 90]).unwrap()));
    let story = story.by(rng.choice([TERRAFORM, TERRAFORM, CROSSPLANE, AZ]).unwrap()).at(&id);
    let filled_in = with(&sent, json!({"properties": {"supportPlan": "KubernetesOfficial"}}));
    match rng.u8(..18) {
        0 => story.reads(&sent),
        1 => story.sets(&sent),
        2 => story.loops(&sent, &filled_in),
        3 => story.starts(&sent, &json!({"status": "Failed", "error": {"code": "Quota"}})),
        4 => story.gets_refused(&sent, 400, json!({"code": "InvalidParameter"})),
        5 => story.child("agentPools/system", |it| {
            it.sets(&json!({"properties": {"mode": "System", "count": n}}))
        }),
        6 => story.child("maintenanceConfigurations/default", |it| {
            it.sets(&json!({"properties": {"hour": n}}))
        }),
        7 => story.child("providers/Microsoft.Resources/tags/default", |it| {
            it.sets(&json!({"properties": {"tags": {"t": n.to_string()}}}))
        }),
        8 => story.child("start", |it| it.runs("POST", 200, &json!({}))),
        9 => {
            let listed = json!({"id": id, "properties": {"provisioningState": "Succeeded"}});
            let list = json!({"value": [with(&sent, listed)]});
            story.at(id.rsplit_once('/').unwrap().0).exchange("GET", None, 200, &list)
        }
        10 => story.deletes_slowly(204, &json!({})).creates(&sent, &sent),
        11 => {
            let named = |n: usize| cluster(&format!("named-{}", n % 3));
            story.at(&named(n)).deletes().at(&named(n + 1)).creates(&document(0), &document(0))
        }
        12 => story.at(&brief_group()).deletes_slowly(200, &json!({})),
        // A controller's pace shows only in its writes to other resources.
        13 => story.by(ASO).times(5, |story, _| {
            let resync = |story: Scenario, n| story.at(&cluster(CLUSTERS[n])).sets(&document(0));
            story.after_minutes(2).times(2, resync)
        }),
        14 => story.exchange("PATCH", Some(&json!({"tags": {"p": n.to_string()}})), 200, &sent),
        15 => story.times(6, |story, _| story.after_minutes(20).reads(&sent)),
        // These fill segments that say nothing about the clusters.
        _ => story.times(4, |story, n| {
            let other = format!("/subscriptions/s/resourceGroups/far/providers/A.B/others/{n}");
            story.at(&other).reads(&json!({"location": "west ".repeat(4000)}))
        }),
    }
}

fn limit(sandbox: &Sandbox, option: &str) {
    sandbox.armtap(&["run", option, "--", env!("CARGO_BIN_EXE_armtap"), "--version"]).expect(0, "");
}

/// Adds about forty segments to the log, and gives some of their times.
fn grow(sandbox: &Sandbox, story: &mut Scenario, rng: &mut Rng) -> Vec<String> {
    *story = (0..100).fold(story.clone(), |story, _| step(story, rng));
    // A low limit makes for small segments, and leaves no room for an index.
    limit(sandbox, "--max-size=1MiB");
    sandbox.piped(&["import", "-"], story.har()).expect(0, "imported");
    limit(sandbox, "--max-size=0");
    let time = |_| rng.choice(&story.entries).unwrap()["startedDateTime"].as_str().unwrap().into();
    (0..2).map(time).collect()
}

fn questions(times: &[String]) -> Vec<[String; 2]> {
    let mut questions = Vec::new();
    for command in ["changes", "report"] {
        questions.extend(QUERIES.map(|name| [command.into(), format!("--resource={name}")]));
        questions.extend(times.iter().map(|time| [command.into(), format!("--since={time}")]));
    }
    questions.extend(QUERIES.map(|name| ["blame".into(), name.into()]));
    questions
}

fn answer(sandbox: &Sandbox, [command, about]: &[String; 2], files: &[&str]) -> (i32, String) {
    let output = sandbox.armtap(&[&[command, about, "--format=json"], files].concat());
    // A report names its source.
    (output.code, output.out.replace("whole.jsonl", "armtap's log"))
}

fn replace_index(sandbox: &Sandbox, files: &[(std::path::PathBuf, Vec<u8>)]) {
    fs::remove_dir_all(sandbox.path("data/index")).unwrap();
    fs::create_dir_all(sandbox.path("data/index/sled/blobs")).unwrap();
    for (name, bytes) in files {
        fs::write(sandbox.path("data/index").join(name), bytes).unwrap();
    }
}

/// `ARMTAP_TEST_LOGS=100` makes the long run.
#[test]
fn every_answer_is_the_same_with_an_index_that_is_sound_stale_foreign_damaged_busy_or_missing() {
    let logs: u64 = std::env::var("ARMTAP_TEST_LOGS").map_or(2, |logs| logs.parse().unwrap());
    let mut foreign = Vec::new();
    for seed in 0..logs {
        let (sandbox, mut story, mut rng) = (Sandbox::new(), Scenario::aks(), Rng::with_seed(seed));
        let index = || {
            sandbox.armtap(&["blame", "prod"]).expect(0, "");
            assert!(sandbox.path("data/index/sled/db").exists());
            sandbox.snapshot("data/index")
        };
        let (mut times, stale) = (grow(&sandbox, &mut story, &mut rng), index());
        times.extend(grow(&sandbox, &mut story, &mut rng));
        // A file's findings are active as of its last entry, and the log's as of now.
        let now = json!(jiff::Timestamp::now());
        let last = Scenario::unknown().reads(&json!({})).but(|it| it["startedDateTime"] = now);
        sandbox.piped(&["import", "-"], last.har()).expect(0, "imported");
        let sound = index();
        sandbox.write("whole.jsonl", sandbox.armtap(&["export"]).out);
        for question in questions(&times) {
            let expected = answer(&sandbox, &question, &["whole.jsonl"]);
            assert_eq!(expected.0 == 3, question[1].ends_with("nothing"), "{question:?}");
            let check = |index: &str| {
                let found = answer(&sandbox, &question, &[]);
                if found != expected {
                    let lines = found.1.lines().zip(expected.1.lines());
                    let first = lines.into_iter().find(|(found, expected)| found != expected);
                    panic!("log {seed}, {question:?}, {index} index: {first:#?}");
                }
            };
            replace_index(&sandbox, &sound);
            check("a sound");
            let lock = fs::File::open(sandbox.path("data/index/lock")).unwrap();
            lock.lock().unwrap();
            check("a busy");
            drop(lock);

            let mut damaged = sound.clone();
            for (_, bytes) in damaged.iter_mut().filter(|(_, bytes)| !bytes.is_empty()) {
                let end = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0);
                bytes[rng.usize(..=end)] ^= 0x55;
            }
            let others = [("a stale", &stale), ("a foreign", &foreign), ("a damaged", &damaged)];
            let (kind, files) = rng.choice(others).unwrap();
            replace_index(&sandbox, files);
            check(kind);
        }
        foreign = sound;
    }
}

#[test]
fn each_finding_of_the_whole_log_is_on_its_resources_page() {
    let sandbox = Sandbox::new();
    grow(&sandbox, &mut Scenario::aks(), &mut Rng::with_seed(1));
    let server = sandbox.serve(&Origin::aks(), &[]);
    let findings = server.json("/v1/findings")["findings"].as_array().unwrap().clone();
    assert!(findings.len() > 3, "{findings:?}");
    for finding in findings {
        let page =
            text(&server.get(&format!("/?resource={}", finding["resource"].as_str().unwrap())));
        let id = finding.get("symptom_of").unwrap_or(&finding["id"]);
        assert!(page.contains(&format!("id={id}")), "{finding}");
    }
}

#[test]
fn what_retention_removes_is_not_found_through_the_index() {
    let sandbox = Sandbox::new();
    grow(&sandbox, &mut Scenario::aks(), &mut Rng::with_seed(1));
    sandbox.armtap(&["changes", "--resource=prod"]).expect(0, "");
    limit(&sandbox, "--max-age=1d");
    sandbox.armtap(&["changes", "--resource=prod"]).expect(3, "no ARM traffic matches");
}
