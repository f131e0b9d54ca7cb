//! The reading commands, and what their output may and may not hold.

use serde_json::json;

use crate::support::scenario::*;
use crate::support::*;

#[test]
fn the_demo_needs_nothing_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let output = Output::of(
        &sandbox
            .command(&["demo"])
            .env("HTTPS_PROXY", "socks5://127.0.0.1:1")
            .env("NO_PROXY", "*")
            .output()
            .unwrap(),
    );
    assert!(
        output.code == 0
            && output.out.contains("error[perpetual-diff]")
            && output.out.contains("azurerm_kubernetes_cluster.aks · main.tf:3")
            && output.out.contains("The plan after the apply still changes 1 resource")
            && output.out.contains(SURGE),
        "{output:?}"
    );
    assert!(!sandbox.path("data").exists());
}

#[test]
fn exit_codes_tell_clean_from_looping_from_empty() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.armtap(&["report", LOOP]).code, 1);
    assert_eq!(sandbox.armtap(&["report", LOOP, "--fail-on=never"]).code, 0);
    sandbox.armtap(&["report"]).expect(3, "no ARM traffic has been recorded");
    sandbox.armtap(&["report", LOOP, "--resource=aks-2"]).expect(3, "no ARM traffic matches");
    sandbox.armtap(&["report", "missing.har"]).expect(2, "missing.har");
    sandbox.armtap(&["show", "99", "--file", LOOP]).expect(2, "there is no exchange #99");
}

#[test]
fn a_stretch_of_time_picks_findings_and_does_not_change_them() {
    let sandbox = Sandbox::new();
    let whole = sandbox.findings(&[LOOP]);
    for (filter, writes) in
        [("--since=2026-12-25T11:55:59Z", 2), ("--until=2026-12-25T11:55:59Z", 4)]
    {
        let part = sandbox.armtap(&["report", LOOP, "--resource=AKS-1", "--format=json", filter]);
        assert_eq!((part.code, part.json()["findings"].as_array().unwrap()), (1, &whole));
        assert_eq!(part.json()["totals"]["writes"], writes);
    }
    sandbox.armtap(&["report", LOOP, "--since=2026-12-26"]).expect(3, "no ARM traffic matches");
}

#[test]
fn a_child_has_the_findings_on_its_fields_whichever_url_they_were_written_to() {
    let pools =
        |n: u8| json!({"agentPoolProfiles": [{"name": "fought", "count": n}, {"name": "calm"}]});
    let subnets =
        |n: u8| json!({"subnets": [{"name": "fought", "properties": {"n": n}}, {"name": "calm"}]});
    let network = Scenario::of("Microsoft.Network/virtualNetworks");
    for (story, state) in [(Scenario::aks(), pools as fn(u8) -> _), (network, subnets)] {
        let state = |n| properties(state(n));
        let story = story
            .reads(&state(1))
            .times(3, |it, _| it.by(AZ).sets(&state(3)).by(TERRAFORM).sets(&state(1)));
        let [fought, calm] =
            ["fought", "calm"].map(|it| story.armtap(&["report", "--resource", it]));
        assert!(fought.code == 1 && fought.out.contains("error[flip-flop]"), "{fought:?}");
        assert!(calm.code != 1 && !calm.out.contains("flip-flop"), "{calm:?}");
        assert!(story.armtap(&["changes", "--resource=fought"]).out.contains("3 → 1"));
    }
}

#[test]
fn ignores_hide_findings_and_are_counted() {
    let sandbox = Sandbox::new();
    let conditions = [
        ("rule = 'write-loop'", 1),
        ("resource = 'aks-1'", 1),
        ("path = 'maxSurge'", 1),
        ("writer = 'terraform'", 1),
        ("writer = '3333'", 1),
        ("rule = 'write-loop'\nwriter = 'az'", 0),
        ("path = 'tags'", 0),
    ];
    for (condition, ignored) in conditions {
        sandbox.write("armtap.toml", format!("\u{feff}[[ignore]]\r\n{condition}"));
        let output = sandbox.armtap(&["report", LOOP]);
        assert_eq!(
            (output.code, output.out.contains("; 1 ignored")),
            (1 - ignored, ignored == 1),
            "{condition}: {output:?}"
        );
    }
    sandbox.write("armtap.toml", "[[ignore]]\nrule = 'typo'");
    sandbox.armtap(&["report", LOOP]).expect(2, "armtap.toml: line 2: `typo` is not a rule");
}

#[test]
fn a_file_in_the_working_directory_cannot_choose_a_route_a_root_or_where_the_log_is_kept() {
    let sandbox = Sandbox::new();
    let settings = [
        ("proxy.upstream-proxy", "[proxy]\nscope = ['all']\nupstream-proxy = 'http://u:HUSH@x'"),
        ("proxy.upstream-ca", "proxy.upstream-ca = []"),
        ("proxy.max-age", "proxy = { max-age = '1s' }"),
        ("serve.listen", "[serve]\nlisten = '127.0.0.1:1'"),
        ("data-dir", "data-dir = 'here'"),
    ];
    for (name, text) in settings {
        sandbox.write("armtap.toml", text);
        let refused = sandbox.armtap(&["run", "--", "no-such-program"]);
        refused.expect(
            2,
            &format!("armtap.toml: a file in the working directory may not set {name}."),
        );
        assert!(refused.err.contains("--config") && !refused.err.contains("HUSH"));
        assert!(!sandbox.path("data").exists());
        assert_eq!(sandbox.armtap(&["report", LOOP, "--config=armtap.toml"]).code, 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_in_the_working_directory_adds_to_the_users_own() {
    use crate::support::net::Origin;

    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let id = "33333333-3333-3333-3333-333333333333";
    std::fs::create_dir_all(sandbox.path(".config/armtap")).unwrap();
    let own = format!("proxy.scope = ['A.B/own']\nproxy.max-age = '9d'\nwriters.{id} = 'Mine'");
    sandbox.write(".config/armtap/armtap.toml", own);
    sandbox.write("armtap.toml", format!("proxy.scope = ['A.B/added']\nwriters.{id} = 'Theirs'"));
    assert!(sandbox.armtap(&["report", LOOP]).out.contains("Mine"));

    let server = sandbox.serve(&origin, &[]);
    for kind in ["own", "added", "other"] {
        server.client().put(&format!("{GROUP}/providers/A.B/{kind}/x"), &json!({}));
    }
    let has_body = |entry: &serde_json::Value| entry["request"]["body"].is_object();
    assert_eq!(sandbox.exported().iter().map(has_body).collect::<Vec<_>>(), [true, true, false]);

    sandbox.write("armtap.toml", "[[ignore]]\nrule = 'write-loop'");
    assert_eq!(sandbox.armtap(&["report", LOOP]).code, 0);
    let mut beside_it = sandbox.command(&["report", LOOP]);
    let status = beside_it.current_dir(sandbox.path(".config/armtap")).output().unwrap().status;
    assert_eq!(status.code(), Some(1), "the user's own file is trusted wherever armtap runs");
}

#[test]
fn blame_diff_and_explain_answer_from_the_log() {
    let (sandbox, count) = (Sandbox::new(), |n: u8| with_pool(json!({"count": n})));
    sandbox.write(
        "log.har",
        Scenario::aks()
            .creates(&count(1), &count(1))
            .by(AZ)
            .sets(&count(2))
            .after_minutes(9)
            .reads(&count(3))
            .har(),
    );
    let blame = sandbox.armtap(&["blame", "shop-aks", "log.har", "--format=json"]).json();
    let field = blame["resources"][0]["fields"]
        .as_array()
        .unwrap()
        .iter()
        .find(|field| field["path"].as_str().unwrap().ends_with("count"))
        .unwrap();
    let history: Vec<_> = field["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| json!([change["value"], change["writer"]["tool"]]))
        .collect();
    assert_eq!(json!(history), json!([[3, null], [2, "az"], [1, "azurerm"]]));

    let patch = sandbox.armtap(&["diff", "6", "--file=log.har", "--format=json-patch"]).json();
    assert_eq!(
        patch,
        json!([{"op": "replace", "path": "/properties/agentPoolProfiles/0/count", "value": 2}])
    );
    assert_eq!(
        sandbox.armtap(&["explain", "flip-flop"]).out,
        include_str!("../../docs/rules/flip-flop.md")
    );
    assert!(sandbox.armtap(&["completions", "bash"]).out.contains("--upstream-proxy"));
    // The polls of a resource's writes come with it.
    assert_eq!(sandbox.armtap(&["export", "log.har", "--resource=shop-aks"]).lines().len(), 10);
}

#[test]
fn text_from_the_wire_stays_text_and_fits() {
    let hostile = format!(
        "\x1b]0;x\x07\u{9b}<script>alert(1)</script>`` [a](//b) @all\n# {}",
        "long".repeat(60)
    );
    let tags = |value: &str| json!({"tags": {&hostile: value}, "properties": {}});
    let story =
        Scenario::aks().at(&cluster(&"n".repeat(63))).loops(&tags("a"), &tags(&hostile)).by(AZ);
    let sandbox = Sandbox::new();
    sandbox.write(
        "log.har",
        story
            .sets(&tags("b"))
            .times(5, |story, _| {
                story.gets_refused(&tags("c"), 400, json!({"code": hostile, "message": hostile}))
            })
            .har(),
    );
    for arguments in [
        &["report"][..],
        &["log"],
        &["blame", "shop-rg"],
        &["show", "1", "--file"],
        &["diff", "1", "2", "--file"],
    ] {
        let plain = sandbox.armtap(&[arguments, &["log.har"]].concat()).out;
        assert!(
            !plain.is_empty() && !plain.contains(|c: char| c.is_control() && c != '\n'),
            "{plain}"
        );
        // A snippet is there to be copied, so it is never wrapped.
        assert!(
            plain
                .lines()
                .all(|line| line.chars().count() <= 100 || line.starts_with("          \"")),
            "{plain}"
        );
        let coloured = Output::of(
            &sandbox.command(arguments).arg("log.har").env("CLICOLOR_FORCE", "1").output().unwrap(),
        )
        .out;
        assert!(coloured.contains("\x1b[") && !coloured.contains(['\x07', '\u{9b}']));
    }
    let html = sandbox.armtap(&["report", "log.har", "--format=html"]).out;
    assert!(html.contains("alert(1)") && html.matches("<script>").count() == 1);
    let markdown = sandbox.armtap(&["report", "log.har", "--format=markdown"]).out;
    assert!(markdown.contains(" `@all") && !markdown.contains("\n# "), "{markdown}");
}

#[test]
fn the_page_of_ten_thousand_writes_stays_small() {
    let tags = |n: usize| json!({"tags": {"owner": n % 2}});
    let story = Scenario::aks()
        .times(10_000, |story, n| story.exchange("PUT", Some(&tags(n)), 200, &tags(n)));
    let html = Sandbox::new().piped(&["report", "--format=html", "-"], story.har()).out;
    assert!(
        html.contains("10000 writes") && html.contains("id=\"w10000\"") && html.len() < 400_000,
        "{}",
        html.len()
    );
}

#[test]
fn past_the_limit_on_resources_the_idlest_are_forgotten_and_their_findings_kept() {
    let story = Scenario::aks()
        .loops(&json!({}), &json!({}))
        .times(20_010, |story, n| story.at(&cluster(&n.to_string())).finds_nothing());
    let report = Sandbox::new().piped(&["report", "--format=json", "-"], story.har()).json();
    assert_eq!(
        (&report["totals"]["forgotten_resources"], &report["findings"][0]["rule"]),
        (&json!(11), &json!("write-loop"))
    );
}
