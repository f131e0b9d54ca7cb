//! Terraform logs with records that are split, mixed with others, or lost.

use serde_json::{Value, json};

use crate::files::{Style, assert_loop, story, terraform_log};
use crate::support::scenario::*;
use crate::support::*;

const HEAD: &str = "2026-03-01T09:00:00.000Z [DEBUG] provider.terraform-provider-azurerm_v4";
const BUFFER: usize = 64 << 10;

/// The loop of `story`, with a value in every document that takes more than one buffer.
fn large_story(padding: &str) -> Scenario {
    let padded = |pool| with(&with_pool(pool), properties(json!({"note": padding})));
    let held = padded(json!({"upgradeSettings": {"maxSurge": "10%"}}));
    Scenario::aks().loops(&padded(json!({"upgradeSettings": {}})), &held)
}

/// Each record of a text log as the plugin host logs it: a record for each buffer.
fn split(log: &str, as_json: bool) -> Vec<u8> {
    let mut out = Vec::new();
    for line in log.lines().filter(|line| line.contains(" provider.")) {
        let (head, message) = line.split_once(": ").unwrap_or((line, ""));
        let message = message.split(": timestamp=").next().unwrap().as_bytes();
        for piece in message.chunks(BUFFER).chain(message.is_empty().then_some(message)) {
            let record = json!({
                "@level": "debug", "@message": String::from_utf8_lossy(piece),
                "@module": "provider.p", "@timestamp": head.split(' ').next(),
            });
            out.extend(match as_json {
                true => format!("{record}\n").into_bytes(),
                false => [head.as_bytes(), b": ", piece, b"\n"].concat(),
            });
        }
    }
    out
}

#[test]
fn a_record_that_the_plugin_host_split_is_put_together() {
    let story = large_story(&"x\"".repeat(50_000));
    for (style, as_json) in
        [Style::Azapi, Style::Lines].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        assert_loop("split", split(&terraform_log(&story, style, false), as_json));
    }
    // azurerm 3 writes JSON, which the host does not read if it is too long.
    let own = terraform_log(&story, Style::Json, false);
    let passed_on = own.lines().map(|line| {
        let time = serde_json::from_str::<Value>(line).unwrap()["@timestamp"].clone();
        format!("{} [DEBUG] provider.azurerm: {line}\n", time.as_str().unwrap())
    });
    assert_loop("azurerm 3", split(&passed_on.collect::<String>(), false));
}

#[test]
fn a_character_that_is_split_is_mended_or_else_missed() {
    let padding = "€".repeat(60_000);
    let log = terraform_log(&large_story(&padding), Style::Azapi, false);
    let entries = Sandbox::new().piped(&["export", "-"], split(&log, false)).lines();
    assert_eq!(entries[1]["request"]["body"]["properties"]["note"], padding);
    assert_loop("text", split(&log, false));
    // A JSON log has a mark in place of each half.
    let output = Sandbox::new().piped(&["export", "-"], split(&log, true));
    assert!(output.err.contains("broken record") && !output.out.contains('\u{fffd}'));
}

/// What one alias logs of a PUT and its response, as azurerm 4 does.
fn alias(name: &str, status: u16) -> (Vec<String>, [Value; 3]) {
    let path = format!("{}?api-version=1", cluster(name));
    let sent = json!({"name": name, "tags": {"n": status}});
    let held = match status {
        400.. => json!({"error": {"code": "Bad"}}),
        _ => with(&sent, json!({"id": cluster(name)})),
    };
    let [ours, theirs] = [&sent, &held].map(|body| body.to_string().len());
    let text = format!(
        "[DEBUG] AzureRM Request: \nPUT {path} HTTP/1.1\nHost: management.azure.com\n\
         User-Agent: {TERRAFORM}\nContent-Length: {ours}\nX-Ms-Correlation-Request-Id: {name}\n\
         Accept-Encoding: gzip\n\n{sent}\n[DEBUG] PUT {ARM}{path}\n\
         [DEBUG] AzureRM Response for {ARM}{path}: \nHTTP/2.0 {status} X\nContent-Length: {theirs}\n\
         Content-Type: application/json\nDate: today\nX-Ms-Correlation-Request-Id: {name}\n\n{held}"
    );
    let record = |line: &str| format!("{HEAD}{}{line}\n", if line.is_empty() { "" } else { ": " });
    (text.lines().map(record).collect(), [status.into(), sent, held])
}

#[test]
fn the_lines_of_two_aliases_are_told_apart_however_they_mix() {
    for (seed, status) in (0..60).zip([200, 400].into_iter().cycle()) {
        let (rng, mut log) = (&mut fastrand::Rng::with_seed(seed), String::new());
        let mut aliases = [alias("a", 200), alias("b", status)];
        while aliases.iter().any(|(lines, _)| !lines.is_empty()) {
            let lines = &mut aliases[rng.usize(..2)].0;
            log.extend(lines.drain(..rng.usize(1..=1 + seed as usize % 7).min(lines.len())));
        }
        let output = Sandbox::new().piped(&["export", "-"], log.clone());
        let mut entries = output.lines();
        entries.sort_by_key(|entry| entry["url"].to_string());
        let parts = |it: &Value| {
            [&it["status"], &it["request"]["body"], &it["response"]["body"]].map(Value::clone)
        };
        let found: Vec<_> = entries.iter().map(parts).collect();
        assert_eq!((found, &*output.err), (aliases.map(|it| it.1).to_vec(), ""), "{log}");
    }
}

/// The same, with a request whose body says nothing of whose it is.
fn nameless(name: &str, size: u8) -> Vec<String> {
    let mut lines = alias(name, 200).0;
    lines[4] = format!("{HEAD}: Content-Length: 10\n");
    lines[8] = format!("{HEAD}: {{\"size\":{size}}}\n");
    lines
}

#[test]
fn a_dump_that_comes_whole_inside_another_keeps_its_body() {
    let (a, b) = (nameless("a", 1), nameless("b", 2));
    for at in 0..a.len() {
        let log = [&a[..at], &b, &a[at..]].concat().concat();
        let entries = Sandbox::new().piped(&["export", "-"], log).lines();
        let size = |name| {
            let own =
                entries.iter().find(|it| it["url"].as_str().unwrap().contains(&cluster(name)));
            &own.unwrap()["request"]["body"]["size"]
        };
        assert_eq!([size("a"), size("b")], [1, 2], "at line {at}");
    }
}

#[test]
fn bodies_that_could_be_either_alias_s_are_given_up_and_said() {
    let (a, b) = (nameless("a", 1), nameless("b", 2));
    let in_turn: String = a.iter().zip(&b).flat_map(|(a, b)| [&**a, b]).collect();
    // It looks like one unbroken dump, but for the id that comes back with the response.
    let alike = [&a[..2], &b[..2], &a[2..], &b[2..]].concat().concat();
    for log in [in_turn, alike] {
        let output = Sandbox::new().piped(&["report", "-"], log);
        assert!(output.err.contains("could not be read (2 bodies)"), "{output:?}");
        assert!(output.out.contains("No verdict in 2 writes"), "{output:?}");
    }
}

#[test]
fn terraform_s_own_output_may_come_anywhere() {
    let progress =
        "module.a[\"x\"].azurerm_kubernetes_cluster.b: Still modifying... [id=/a, 10s elapsed]\n";
    let noise = format!("{progress}\nPlan: 0 to add, 1 to change.\n  ~ tags = {{\n");
    for style in [Style::Block, Style::Lines, Style::Json, Style::Azapi] {
        let log = terraform_log(&story(), style, matches!(style, Style::Block | Style::Lines));
        assert_loop("between lines", log.replace('\n', &format!("\n{noise}")));
        assert_loop("within lines", log.replace("upgradeSet", &format!("upgradeSet{progress}")));
    }
}

#[test]
fn a_write_that_cannot_be_read_is_said_and_leaves_a_gap() {
    let is_put = |line: &&str| line.contains("PUT");
    for (style, is_cut, expected) in [
        (Style::Azapi, true, "(1 broken record"),
        (Style::Json, true, "(1 broken record, 1 response with no request)"),
        (Style::Json, false, "(1 response with no request)"),
    ] {
        let log = terraform_log(&story(), style, false);
        let second = log.lines().filter(is_put).nth(1).unwrap();
        let left = if is_cut { &second[..second.find("location").unwrap()] } else { "" };
        let output =
            Sandbox::new().piped(&["report", "--format=json", "-"], log.replace(second, left));
        output.expect(0, expected);
        let report = output.json();
        assert!(report["totals"]["gaps"] != 0 && report["totals"]["unreadable_records"] != 0);
        assert_eq!(verdict(report["findings"].as_array().unwrap()), [""; 0]);
    }
}

#[test]
fn a_log_whose_only_write_is_broken_has_no_verdict() {
    let story = Scenario::aks().reads(&with_pool(json!({}))).exchange(
        "PUT",
        Some(&json!({})),
        200,
        &json!({}),
    );
    for style in [Style::Azapi, Style::Json] {
        let log = terraform_log(&story, style, false);
        let output =
            Sandbox::new().piped(&["report", "-"], &log[..log.rfind("User-Agent").unwrap()]);
        assert!(output.out.contains("No verdict") && output.err.contains("writes may be missing"));
    }
}
