//! What users stored with an earlier release opens whole. Never regenerate these fixtures.

use crate::support::scenario::verdict;
use crate::support::*;

const V1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1");

/// A machine whose data directory the first release left.
pub fn with_version_1_store() -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("data/store")).unwrap();
    for file in std::fs::read_dir(format!("{V1}/store")).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        sandbox.write(
            &format!("data/store/{}", name.trim_end_matches(".zst")),
            zstd::decode_all(std::fs::File::open(file.path()).unwrap()).unwrap(),
        );
    }
    sandbox
}

#[test]
fn a_version_1_store_and_export_open_whole() {
    let (sandbox, export) = (with_version_1_store(), format!("{V1}/export.jsonl"));
    let frozen: Vec<serde_json::Value> = std::fs::read_to_string(&export)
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
    let frozen: Vec<serde_json::Value> = sandbox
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
    std::fs::create_dir_all(sandbox.path("data/inbox/killed")).unwrap();
    sandbox.write("data/inbox/killed/1.v1", include_str!("../fixtures/inbox-1/1.v1"));
    let facts = |entry: &serde_json::Value| {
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
