//! Replay, through the library and the command.

use armtap::{Recording, ReplayServer};
use base64::Engine;
use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::scenario::*;
use crate::support::*;

fn replay(story: &Scenario, exempt: &[&str]) -> (ReplayServer, Client) {
    let server = Recording::from_bytes(story.har()).unwrap().replay(exempt).unwrap();
    let client =
        Client::new(server.proxy_url()["http://".len()..].parse().unwrap(), server.ca_pem());
    (server, client)
}

fn body(response: &http::Response<bytes::Bytes>) -> Value {
    serde_json::from_slice(response.body()).unwrap()
}

#[test]
fn resources_move_through_their_phases_in_any_order_and_operations_end_at_once() {
    let state = |n: u8| json!({"tags": {"n": n}});
    let story = ["a", "b"].iter().fold(Scenario::aks(), |story, name| {
        story.at(&cluster(name)).creates(&state(1), &state(1)).sets(&state(2))
    });
    let (server, client) = replay(&story, &[]);
    for path in [cluster("B"), cluster("a")] {
        assert_eq!(client.get(&path).status(), 404);
        for n in [1, 2] {
            let response = client.put(&path, &state(n));
            assert_eq!(response.headers()["retry-after"], "1");
            let poll = &response.headers()["azure-asyncoperation"].to_str().unwrap()[ARM.len()..];
            assert_eq!(body(&client.get(poll))["status"], "Succeeded");
            (0..3).for_each(|_| assert_eq!(body(&client.get(&path))["tags"]["n"], n));
        }
    }
    server.finish().unwrap();
}

#[test]
fn a_write_must_equal_the_recorded_one_but_for_key_order_secrets_and_exempt_paths() {
    let recorded =
        json!({"tags": {"made": "monday"}, "properties": {"zones": [], "adminPassword": "old"}});
    let (server, client) = replay(&Scenario::aks().creates(&recorded, &recorded), &["tags.made"]);
    let sent = |zones: Value| json!({"properties": with(&json!({"adminPassword": "new"}), json!({"zones": zones})), "tags": {"made": "friday"}});
    let with_null =
        json!({"properties": {"adminPassword": "new", "zones": null}, "tags": {"made": "x"}});
    for (wrong, shown) in [
        (sent(Value::Null), "(absent)"),
        (with_null, "null"),
        (sent(json!(["2", "HUSH"])), r#"[\"2\",\"(hidden)\"]"#),
    ] {
        let response = client.put(&cluster("shop-aks"), &wrong);
        assert_eq!(
            (response.status().as_u16(), &body(&response)["error"]["code"]),
            (400, &json!("ArmtapReplayMiss"))
        );
        assert!(
            text(&response).contains(&format!("properties.zones: recorded [], sent {shown}")),
            "{response:?}"
        );
    }
    assert_eq!(client.put(&cluster("shop-aks"), &sent(json!([]))).status(), 200);
    let unknown = client.get(&cluster("other"));
    assert!(unknown.status() == 400 && text(&unknown).contains("the nearest is #"));
    assert!(server.finish().unwrap_err().to_string().contains("properties.zones"));
}

#[test]
fn login_is_made_up_and_every_other_host_gets_refused() {
    let kubeconfig = json!({"kubeconfigs": [{"name": "clusterUser", "value": "c2VjcmV0"}]});
    let (server, mut client) = replay(
        &Scenario::aks().child("listClusterUserCredential", |story| {
            story.exchange("POST", None, 200, &kubeconfig)
        }),
        &[],
    );
    let answer = body(&client.send(
        "POST",
        &format!("{}/listClusterUserCredential", cluster("shop-aks")),
        whole(""),
    ));
    let decoded = base64::engine::general_purpose::STANDARD
        .decode(answer["kubeconfigs"][0]["value"].as_str().unwrap())
        .unwrap();
    assert!(decoded.starts_with(b"apiVersion: v1\nkind: Config"));
    assert_eq!(connect(client.proxy, "login.example:443", "").unwrap().1, 403);

    client.host = "login.microsoftonline.com";
    assert!(
        body(&client.get("/t/v2.0/.well-known/openid-configuration"))["token_endpoint"].is_string()
    );
    assert_eq!(
        body(&client.send("POST", "/t/oauth2/v2.0/token", whole("client_id=c")))["access_token"]
            .as_str()
            .unwrap()
            .split('.')
            .count(),
        3
    );
    server.finish().unwrap();
}

#[test]
fn a_body_that_was_out_of_scope_says_how_to_get_it() {
    let mut story = Scenario::aks().at(GROUP).reads(&json!({}));
    story.entries[0]["_armtap"] = json!({"response_omitted": "out-of-scope"});
    let (_server, client) = replay(&story, &[]);
    assert!(text(&client.get(GROUP)).contains("record again with --scope all"));
}

#[cfg(unix)]
#[test]
fn the_command_gets_dummy_credentials_and_fails_on_unused_writes_and_bad_files() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["replay", LOOP, "--allow-unused-writes", "--", "env"]);
    let output = Output::of(
        &command
            .envs([
                ("ARM_CLIENT_SECRET", "REAL"),
                ("ARM_OIDC_TOKEN", "REAL"),
                ("AZURE_FEDERATED_TOKEN_FILE", "REAL"),
            ])
            .output()
            .unwrap(),
    );
    assert!(
        output.code == 0
            && output.out.contains("ARM_CLIENT_SECRET=armtap-replay")
            && !output.out.contains("REAL"),
        "{output:?}"
    );
    sandbox
        .armtap(&["replay", LOOP, "--", "true"])
        .expect(1, "recorded writes were never made, 6 in all");
    let gate = ["replay", LOOP, "--allow-unused-writes", "--fail-on=error", "--", "true"];
    sandbox.armtap(&gate).expect(3, "replayed 0 requests");

    let export = std::fs::read_to_string(LOOP).unwrap();
    for (content, message) in [
        (export[..5000].to_owned(), "cut off"),
        (export.replace("{\"v\":1,", "{\"v\":9,"), "upgrade armtap"),
    ] {
        sandbox.write("bad.jsonl", content);
        sandbox.armtap(&["replay", "bad.jsonl", "--", "touch", "started"]).expect(2, message);
    }
    assert!(!sandbox.path("started").exists());
}

#[test]
fn an_operation_that_failed_at_its_location_fails_again() {
    let error = json!({"error": {"code": "PodDrainFailure"}});
    let (_server, client) = replay(&Scenario::aks().deletes_slowly(409, &error), &[]);
    let delete = client.request("DELETE", &cluster("shop-aks")).body(whole("")).unwrap();
    let accepted = client.try_send(delete).unwrap();
    let result = client.get(&accepted.headers()["location"].to_str().unwrap()[ARM.len()..]);
    assert_eq!((result.status().as_u16(), body(&result)), (409, error));
    assert_ne!(client.get(&cluster("shop-aks")).status(), 404, "it was not deleted");
}

#[test]
fn an_anonymized_export_replays() {
    let state = json!({"tags": {"team": "zebra"}, "properties": {"adminPassword": "old"}});
    let story = Scenario::aks().creates(&state, &state);
    let export = Sandbox::new().piped(&["export", "--anonymize", "-"], story.har());
    let write = export.lines().into_iter().find(|entry| entry["method"] == "PUT").unwrap();
    let server = Recording::from_bytes(export.out).unwrap().replay(&[]).unwrap();
    let client =
        Client::new(server.proxy_url()["http://".len()..].parse().unwrap(), server.ca_pem());
    let (path, sent) = (&write["url"].as_str().unwrap()[ARM.len()..], &write["request"]["body"]);
    let response = client.put(path, sent);
    let poll = &response.headers()["azure-asyncoperation"].to_str().unwrap()[ARM.len()..];
    assert_eq!(body(&client.get(poll))["status"], "Succeeded");
    assert_eq!(body(&client.get(path))["tags"], sent["tags"]);
    server.finish().unwrap();
}

#[test]
fn a_plans_hashed_or_missing_reads_give_way_to_clear_ones() {
    let [hashed, clear] =
        ["redacted:01234567:0123456789abcdef", "clear"].map(|it| json!({"tags": {"a": it}}));
    let story =
        Scenario::aks().reads(&hashed).reads(&clear).reads(&hashed).reads(&clear).but(|read| {
            read["response"]["content"] = json!({});
            read["_armtap"] = json!({"response_omitted": "sensitive"});
        });
    assert_eq!(story.armtap(&["export"]).lines()[3]["v"], 3);
    let (server, client) = replay(&story, &[]);
    for _ in 0..4 {
        assert_eq!(body(&client.get(&story.path))["tags"]["a"], "clear");
    }
    server.finish().unwrap();
}
