//! `runs`: each run has an id and a label, and its summary can be had again.

use serde_json::{Value, json};

use crate::running::{finish, start};
use crate::support::net::*;
use crate::support::*;

fn runs(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.armtap(&["runs", "--format=json"]).json()["runs"].as_array().unwrap().clone()
}

#[test]
fn a_summary_comes_again_whole_and_as_it_stood() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let labelled = |label: &str| [sandbox.to(&origin), vec![format!("--label={label}")]].concat();
    let (child, client) = start(&sandbox, "first", &labelled("deploy 7"));
    client.apply_four_times(&cluster("a"));
    (0..45).for_each(|n| _ = client.put(&cluster("b"), &json!({"tags": {"n": n}})));
    let told = finish(child);
    let id = runs(&sandbox)[0]["id"].as_str().unwrap().to_owned();
    told.expect(0, &format!("9 earlier writes left out; `armtap runs {id}` lists them"));
    let (summary, text) = (
        sandbox.armtap(&["runs", &id[..6], "--format=json"]).json(),
        sandbox.armtap(&["runs", "last"]).out,
    );
    assert_eq!(summary["writes"].as_array().unwrap().len(), 49);
    assert_eq!(
        (&summary["run"]["exit_code"], &summary["findings"][0]["active"]),
        (&json!(0), &json!(true))
    );
    assert!(text.contains("#2 PUT shop-rg/a created it") && text.contains(SURGE), "{text}");

    // This ends the loop, and changes nothing of what the first run did.
    let (child, client) = start(&sandbox, "second", &labelled("deploy 8"));
    client.send("DELETE", &cluster("a"), whole(""));
    finish(child);
    assert_eq!(sandbox.armtap(&["runs", "deploy 7", "--format=json"]).json(), summary);
    let kinds = |run: &str| -> Vec<_> {
        sandbox
            .armtap(&["changes", "--format=json", "--run", run, "--resource=a"])
            .lines()
            .iter()
            .map(|it| it["kind"].clone())
            .collect()
    };
    assert_eq!((kinds(&id), kinds("deploy 8")), (vec![json!("created")], vec![json!("deleted")]));
    assert_eq!(sandbox.findings(&["--run=deploy 7"]).len(), 1);

    sandbox.write("export.jsonl", sandbox.armtap(&["export"]).out);
    let exported =
        sandbox.armtap(&["runs", "deploy 7", "--file=export.jsonl", "--format=json"]).json();
    assert_eq!(exported["writes"], summary["writes"]);

    let (list, server) = (runs(&sandbox), sandbox.serve(&origin, &[]));
    assert_eq!(server.json("/v1/runs")["runs"], json!(list));
    assert_eq!(server.json(&format!("/v1/runs/{id}")), summary);
    assert_eq!(sandbox.armtap(&["runs", &id, "--format=json"]).json(), summary);
    assert_eq!(server.get("/v1/runs/none").status(), 404);
    sandbox.armtap(&["runs", "none"]).expect(2, "there is no run `none`");
}

#[test]
fn a_label_has_no_argument_of_the_command_but_its_verb() {
    let sandbox = Sandbox::new();
    sandbox.armtap(&["runs"]).expect(0, "there are no runs");
    sandbox.armtap(&["run", "--", "/bin/sh", "-c", "exit 7", "apply", "-var=password=hunter2"]);
    let run = &runs(&sandbox)[0];
    assert_eq!(
        (&run["label"], &run["exit_code"], &run["exchanges"]),
        (&json!("sh apply"), &json!(7), &json!(0))
    );
    assert!(
        sandbox
            .snapshot("data")
            .iter()
            .all(|(_, bytes)| !String::from_utf8_lossy(bytes).contains("hunter2"))
    );
}

#[test]
fn a_run_that_was_killed_is_listed_with_what_it_did() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let (mut child, client) = start(
        &sandbox,
        "killed",
        &[sandbox.to(&origin), vec!["--label=a\x1b[2Jb\nc".into()]].concat(),
    );
    client.put(&cluster("a"), &json!({"tags": {"n": 1}}));
    child.kill().unwrap();
    finish(child);
    let run = &runs(&sandbox)[0];
    assert_eq!((&run["ended"], &run["writes"]), (&Value::Null, &json!(1)));
    let table = sandbox.command(&["runs"]).env("CLICOLOR_FORCE", "1").output().unwrap().stdout;
    let table = String::from_utf8(table).unwrap();
    assert!(table.lines().count() == 2 && !table.contains("\x1b[2J"), "{table}");
    assert!(sandbox.armtap(&["runs", "last"]).out.contains("its end was not recorded"));
}
