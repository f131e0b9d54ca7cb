//! HAR files, Terraform logs and exports, as people really have them.

use base64::Engine;
use serde_json::{Value, json};

use crate::support::scenario::*;
use crate::support::*;

pub fn story() -> Scenario {
    let sent = with(
        &with_pool(json!({"upgradeSettings": {}})),
        properties(json!({"servicePrincipalProfile": {"secret": "PLANTED"}})),
    );
    Scenario::aks().loops(&sent, &with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}})))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// azurerm 3: one record for a dump.
    Block,
    /// azurerm 4: one record for each line.
    Lines,
    Json,
    Azapi,
}

/// The story as Terraform would have logged it.
pub fn terraform_log(story: &Scenario, style: Style, pretty: bool) -> String {
    let mut log = String::new();
    for entry in &story.entries {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let body = |value: &Value| {
            serde_json::from_str::<Value>(&text(value)).map_or(String::new(), |body| {
                if pretty { format!("{body:#}") } else { body.to_string() }
            })
        };
        let (request, response, time) =
            (&entry["request"], &entry["response"], text(&entry["startedDateTime"]));
        let (method, url, sent, received) = (
            text(&request["method"]),
            text(&request["url"]),
            body(&request["postData"]["text"]),
            body(&response["content"]["text"]),
        );
        let poll = response["headers"].get(0).map(|header| text(&header["value"]));
        let messages = if style == Style::Azapi {
            let request = json!({"method": method, "url": url, "headers": {"User-Agent": TERRAFORM}, "body": sent});
            let headers = poll.map(|poll| json!({"Azure-Asyncoperation": poll}));
            vec![format!(
                "Live traffic: {}",
                json!({"request": request, "response": {"statusCode": response["status"], "headers": headers, "body": received}})
            )]
        } else {
            let poll =
                poll.map(|poll| format!("Azure-Asyncoperation: {poll}\r\n")).unwrap_or_default();
            vec![
                format!(
                    "AzureRM Request: \n{method} {} HTTP/1.1\r\nHost: management.azure.com\r\nUser-Agent: {TERRAFORM}\r\n\r\n{sent}",
                    &url[ARM.len()..]
                ),
                format!(
                    "AzureRM Response for {url}: \nHTTP/2.0 {} OK\r\n{poll}\r\n{received}",
                    response["status"]
                ),
            ]
        };
        let (head, other) = (
            format!("{time} [DEBUG] provider.terraform-provider-azurerm_v4"),
            format!("{time} [TRACE] vertex \"x\": done\n"),
        );
        for message in messages {
            log += &match style {
                Style::Json => format!(
                    "{}\n",
                    json!({"@level": "debug", "@message": message.trim_end(), "@module": "provider.azurerm", "@timestamp": time})
                ),
                Style::Lines => format!("[DEBUG] {message}")
                    .lines()
                    .map(|line| {
                        format!("{head}{}{line}\n{other}", if line.is_empty() { "" } else { ": " })
                    })
                    .collect(),
                _ => format!(
                    "{head}: {}: timestamp={time}\nplan output\n{other}",
                    message.trim_end()
                ),
            };
        }
    }
    log
}

#[track_caller]
pub fn assert_loop(name: &str, input: impl Into<Vec<u8>>) {
    let output = Sandbox::new().piped(&["report", "--format=json", "-"], input);
    let findings = output.json()["findings"].as_array().unwrap().clone();
    assert_eq!(verdict(&findings), [format!("error write-loop {SURGE}")], "{name}");
    assert_eq!((&findings[0]["evidence"], output.err.as_str()), (&json!([2, 6, 10]), ""), "{name}");
}

#[test]
fn every_format_reads_the_same_however_it_was_saved() {
    let logs = [Style::Block, Style::Lines, Style::Json, Style::Azapi]
        .map(|style| terraform_log(&story(), style, style != Style::Json));
    let documents = [
        format!("{:#}", serde_json::from_str::<Value>(&story().har()).unwrap()),
        Sandbox::new().piped(&["export", "-"], story().har()).out,
    ];
    for (n, text) in logs.iter().chain(&documents).enumerate() {
        assert_loop(&format!("{n} as it is"), text.clone());
        assert_loop(
            &format!("{n} with a BOM and CRLF"),
            format!("\u{feff}{}", text.replace("\r\n", "\n").replace('\n', "\r\n")),
        );
        assert_loop(
            &format!("{n} in UTF-16"),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        );
        assert!(!Sandbox::new().piped(&["export", "-"], text.clone()).out.contains("PLANTED"));
    }
    for (n, log) in logs.iter().enumerate() {
        for margin in
            ["2026-03-01T09:00:NN.1234567Z ", "[09:00:NN] ", "apply\tRun\t2026-03-01T09:00:NNZ "]
        {
            let stamped = log.lines().enumerate().map(|(at, line)| {
                format!(
                    "{}\x1b[0m\x1b[32m{line}\x1b[0m\n",
                    margin.replace("NN", &format!("{:02}", at % 60))
                )
            });
            assert_loop(&format!("{n} after {margin}"), stamped.collect::<String>());
        }
    }
}

#[test]
fn har_entries_may_be_unsorted_and_in_base64() {
    let mut story = story();
    story.entries.reverse();
    for content in story.entries.iter_mut().map(|entry| &mut entry["response"]["content"]) {
        *content = json!({"encoding": "base64", "text": base64::engine::general_purpose::STANDARD.encode(content["text"].as_str().unwrap())});
    }
    assert_loop("HAR", story.har());
}

#[test]
fn interleaved_requests_are_paired_by_url() {
    let two = Scenario::aks()
        .at(&cluster("a"))
        .reads(&json!({"name": "a"}))
        .at(&cluster("b"))
        .finds_nothing();
    let log = terraform_log(&two, Style::Json, false);
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let entries = Sandbox::new()
        .piped(&["log", "--format=json", "-"], [0, 2, 3, 1].map(|at| lines[at]).concat())
        .lines();
    assert_eq!([&entries[0]["status"], &entries[1]["status"]], [200, 404]);
}

#[test]
fn a_cut_off_last_record_is_a_warning_and_the_rest_is_read() {
    let longer = story().reads(&with_pool(json!({"count": 1})));
    let export = Sandbox::new().piped(&["export", "-"], longer.har()).out;
    let logs = [Style::Block, Style::Lines, Style::Json, Style::Azapi]
        .map(|style| terraform_log(&longer, style, false));
    for text in [longer.har(), export].iter().chain(&logs) {
        Sandbox::new()
            .piped(&["report", "-"], &text[..text.rfind("count").unwrap()])
            .expect(1, "the last record is cut off");
    }
}

#[test]
fn a_bad_file_is_named_with_its_place_and_leaves_the_log_alone() {
    let sandbox = Sandbox::new();
    sandbox.armtap(&["import", LOOP]).expect(0, "imported 29 exchanges");
    let (before, export) = (sandbox.snapshot("data/log"), std::fs::read_to_string(LOOP).unwrap());
    sandbox.write("good.har", story().har());
    let cases = [
        ("resource \"x\" {}\n".to_owned(), "bad: line 1: this is not a HAR file"),
        (
            "{\"log\":{\"entries\":[\n{\"request\":\"PLANTED\"}]}}".to_owned(),
            "bad: not valid HAR: invalid type: string, expected struct Request at line 2",
        ),
        (export.replacen("\"seq\":3,", "\"seq\":", 1), "bad: line 3: it is not an armtap entry"),
        (export.replace("{\"v\":1,", "{\"v\":4,"), "bad: line 1: it is in format version 4"),
        ("x".repeat(49 << 20), "bad: line 1: the line is longer than the limit of 48 MiB"),
    ];
    for (content, message) in cases {
        sandbox.write("bad", content);
        sandbox.armtap(&["import", "good.har", "bad"]).expect(2, message);
        sandbox.armtap(&["report", "bad"]).expect(2, message);
    }
    sandbox.piped(&["import", "-"], gzipped(&export)).expect(2, "compressed with gzip");
    let packed = zstd::encode_all(export.as_bytes(), 1).unwrap();
    sandbox.piped(&["report", "-"], packed).expect(2, "compressed with zstd");
    assert!(sandbox.snapshot("data/log") == before);
    sandbox
        .piped(&["report", "-"], "2026-03-01T09:00:00Z [INFO]  Terraform version: 1.11\n")
        .expect(3, "TF_LOG=DEBUG");
}

#[test]
fn files_merge_by_time_and_twins_do_not_invent_a_loop() {
    let (sandbox, mut story) = (Sandbox::new(), story());
    let late = story.entries.split_off(5);
    sandbox.write("early.har", story.har());
    story.entries = late;
    sandbox.write("late.log", terraform_log(&story, Style::Lines, false));
    sandbox.write("early.jsonl", sandbox.armtap(&["export", "early.har"]).out.repeat(3));
    assert_eq!(sandbox.armtap(&["log", "--format=json", "late.log", "early.har"]).lines()[0]["writer"]["appid"].as_str().map(str::len), Some(36));
    assert_eq!(
        sandbox
            .armtap(&["log", "--format=json", "late.log", "early.har", "late.log"])
            .lines()
            .len(),
        13
    );

    for _ in 0..3 {
        sandbox.armtap(&["import", "early.har", "early.jsonl"]).expect(0, "imported");
    }
    for files in [&[][..], &["early.har"; 3], &["early.jsonl"]] {
        assert_eq!(
            sandbox.findings(files).iter().map(|finding| &finding["count"]).collect::<Vec<_>>(),
            [1],
            "{files:?}"
        );
    }
}

#[test]
fn azapi_without_bodies_is_not_taken_for_clean() {
    let traffic = json!({"request": {"method": "PUT", "url": format!("{ARM}{}", cluster("a")), "body": "REDACTED"}, "response": {"statusCode": 200}});
    let output = Sandbox::new().piped(
        &["report", "-"],
        format!("2026-03-01T09:00:00Z [DEBUG] provider.azapi: Live traffic: {traffic}\n"),
    );
    output.expect(3, "record the apply with `armtap run");
    assert!(output.out.contains("Not judged: 1 write whose body"));
}

#[test]
fn anonymizing_hides_names_and_keeps_shape_case_order_and_findings() {
    let body = |pools: [&str; 2], group: &str| {
        json!({"id": cluster("shop-aks").replace("shop-rg", group), "tags": {"contact": "team@corp.example.org"}, "properties": {
            "agentPoolProfiles": pools.map(|name| json!({"name": name})), "fqdn": "shopfront.hcp.westeurope.azmk8s.io",
            "nodeResourceGroup": "MC_shop-rg_shop-aks_westeurope", "ranges": ["203.0.113.7/32", "2001:db8::5"], "note": "see Microsoft.ContainerService/managedClusters/shop-aks",
            "rules": [{"name": "https"}],
        }})
    };
    let story = Scenario::aks().times(3, |story, _| {
        story
            .deletes()
            .creates(&body(["workers", "batch"], "shop-rg"), &body(["batch", "workers"], "SHOP-RG"))
    });
    let sandbox = Sandbox::new();
    let anonymous = sandbox.piped(&["export", "--anonymize", "-"], story.har());
    for private in [
        "shop",
        "workers",
        "batch",
        "22222222",
        "33333333",
        "team@",
        "corp.",
        "203.0.113",
        "2001:db8",
    ] {
        assert!(!anonymous.out.to_lowercase().contains(private), "{private}: {}", anonymous.out);
    }
    let entries = anonymous.lines();
    let (url, held) = (entries[5]["url"].as_str().unwrap(), &entries[5]["response"]["body"]);
    assert_eq!(url.len(), story.entries[5]["request"]["url"].as_str().unwrap().len());
    assert!(held["id"].as_str().unwrap().contains(&url.split('/').nth(6).unwrap().to_uppercase()));
    assert!(
        held["properties"]["agentPoolProfiles"][0]["name"].as_str()
            < held["properties"]["agentPoolProfiles"][1]["name"].as_str()
    );
    sandbox.write("anonymous.jsonl", anonymous.out);
    assert_eq!(
        verdict(&sandbox.findings(&["anonymous.jsonl"])),
        ["error recreate-loop properties.agentPoolProfiles"]
    );
}
