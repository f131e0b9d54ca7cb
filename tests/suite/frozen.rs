//! What users stored with an earlier release opens whole. Never regenerate these fixtures.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::scenario::verdict;
use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Copies a fixture's folder, each of whose files is compressed.
fn thaw(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(file.file_name());
        if file.path().is_dir() {
            thaw(&file.path(), &to);
        } else {
            let content = zstd::decode_all(File::open(file.path()).unwrap()).unwrap();
            fs::write(to.with_extension(""), content).unwrap();
        }
    }
}

fn with_fixture(folder: &str, name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    thaw(&Path::new(FIXTURES).join(folder), &sandbox.path(name));
    sandbox
}

/// Each has sealed rows and others, the inbox of a run that was killed, and the notes of its runs.
/// Beside those lie what its release gave for `export` and `runs`.
#[test]
fn a_data_directory_opens_whole_with_its_inbox_and_its_run_notes() {
    for release in ["v2/data", "v3/data"] {
        let sandbox = with_fixture(release, "data");
        let runs: Value = serde_json::from_str(&sandbox.read("data/runs.json")).unwrap();
        for _ in ["waiting", "merged"] {
            let export = sandbox.armtap(&["export"]);
            assert!(export.out == sandbox.read("data/export.jsonl"), "{release}: {}", export.err);
            assert_eq!(sandbox.armtap(&["runs", "--format=json"]).json(), runs);
            for name in ["large-1", "shop", "waiting"] {
                let blame =
                    |files: &[&str]| sandbox.armtap(&[&["blame", name], files].concat()).out;
                assert!(!blame(&[]).is_empty() && blame(&[]) == blame(&["data/export.jsonl"]));
            }
            sandbox.armtap(&["import", "data/export.jsonl"]).expect(0, "44 were there already");
        }
        assert!(!sandbox.path("data/store").exists() && sandbox.snapshot("data/inbox").is_empty());
    }
}

#[test]
fn a_store_that_sled_cannot_read_whole_is_kept_and_has_a_gap_in_the_log() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [Damage; 3] = [|it| it.fill(b'x'), |it| it.truncate(300), |it| it[3000] ^= 1];
    for damage in damages {
        let sandbox = with_fixture("v2/data", "data");
        let mut bytes = fs::read(sandbox.path("data/store/db")).unwrap();
        damage(&mut bytes);
        sandbox.write("data/store/db", bytes);
        let (store, export) = (sandbox.snapshot("data/store"), sandbox.armtap(&["export"]));
        export.expect(0, "The original is kept as");
        let aside =
            export.err.split(['/', '\\', ',']).find(|it| it.starts_with("store-set-aside-"));
        assert!(sandbox.snapshot(&format!("data/{}", aside.unwrap())) == store);

        let entries = export.lines();
        let stands_for = |entry: &Value| entry["gap"]["lost"].as_u64().unwrap_or(1);
        assert_eq!(entries.iter().map(stands_for).sum::<u64>(), 44);
        assert!(entries.iter().any(|it| it["gap"].is_object()) && !export.err.contains("panicked"));
        assert_eq!(entries[entries.len() - 1]["label"], json!("killed"));
    }
}

#[test]
fn a_store_that_an_earlier_armtap_still_has_open_is_read_and_left_alone() {
    let sandbox = with_fixture("v2/data", "data");
    let (before, lock) = (sandbox.snapshot("data"), File::open(sandbox.path("data/lock")).unwrap());
    lock.lock().unwrap();
    assert!(sandbox.armtap(&["export"]).out == sandbox.read("data/export.jsonl"));
    drop(lock);
    assert!(sandbox.snapshot("data") == before);
}

#[test]
fn a_version_1_store_and_export_open_whole() {
    let (sandbox, export) =
        (with_fixture("v1/store", "data/store"), format!("{FIXTURES}/v1/export.jsonl"));
    let frozen: Vec<Value> = fs::read_to_string(&export)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(sandbox.exported(), frozen);
    assert_eq!(sandbox.armtap(&["export", &export]).lines(), frozen);
    for files in [&[][..], &[export.as_str()]] {
        assert_eq!(verdict(&sandbox.findings(files)), [format!("error write-loop {SURGE}")]);
    }
    sandbox.armtap(&["import", LOOP]).expect(0, "imported 29 exchanges");
    assert_eq!(sandbox.exported()[..frozen.len()], frozen);
}

#[test]
fn a_version_2_export_opens_whole_with_its_plan() {
    let sandbox = Sandbox::new();
    sandbox.write("frozen.jsonl", include_str!("../fixtures/v2/export.jsonl"));
    let frozen: Vec<Value> = sandbox
        .read("frozen.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    sandbox.armtap(&["import", "frozen.jsonl"]).expect(0, "imported 20");
    assert_eq!(sandbox.exported(), frozen);
    for files in [&[][..], &["frozen.jsonl"]] {
        let findings = sandbox.findings(files);
        assert_eq!(verdict(&findings), [format!("error perpetual-diff {SURGE}")]);
        assert_eq!(findings[0]["client"]["file"], "mod/main.tf");
    }
}

#[test]
fn a_version_1_inbox_is_taken_in_whole() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("data/inbox/killed")).unwrap();
    sandbox.write("data/inbox/killed/1.v1", include_str!("../fixtures/inbox-1/1.v1"));
    let facts = |entry: &Value| {
        let location = &entry["response"]["body"]["location"];
        format!("{} {} {} {location}", entry["seq"], entry["method"], entry["status"])
    };
    assert_eq!(
        sandbox.exported().iter().map(facts).collect::<Vec<_>>(),
        [r#"1 "PUT" 201 "westeurope""#, r#"2 "GET" 200 "westeurope""#]
    );
}

#[test]
fn a_version_3_export_opens_whole_with_its_withheld_bodies_and_its_forgotten_resource() {
    let (sandbox, frozen) = (Sandbox::new(), include_str!("../fixtures/v3/export.jsonl"));
    sandbox.piped(&["import", "-"], frozen).expect(0, "imported");
    assert_eq!(sandbox.armtap(&["export"]).out, frozen);
    assert!(sandbox.armtap(&["show", "3"]).out.contains("sensitive"));
    assert!(sandbox.armtap(&["show", "10"]).out.contains("forget"));
}

#[test]
fn a_version_3_export_opens_whole_with_both_plans_of_an_apply() {
    let (sandbox, frozen) = (Sandbox::new(), include_str!("../fixtures/v3/apply.jsonl"));
    sandbox.piped(&["import", "-"], frozen).expect(0, "imported");
    assert_eq!(sandbox.armtap(&["export"]).out, frozen);
    sandbox.write("frozen.jsonl", frozen);
    let mut causes = crate::support::plan::causes(&sandbox.findings(&["frozen.jsonl"]));
    causes.sort();
    let expected = [
        "error dns_servers properties.dhcpOptions.dnsServers order",
        "error tags tags unknown-until-apply",
    ];
    assert_eq!(causes, expected);
}
