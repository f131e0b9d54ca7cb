//! No secret is kept.

use std::io::Read;

use http::Response;
use serde_json::json;

use crate::support::net::*;
use crate::support::scenario::*;
use crate::support::*;

#[test]
fn planted_secrets_reach_neither_the_log_nor_an_export_nor_a_trace() {
    let origin = Origin::start(HTTP2, |request| {
        let body = match request.method().as_str() {
            "POST" => {
                json!({"kubeconfigs": [{"name": "clusterUser", "value": "PLANTED-kubeconfig"}]})
            }
            _ => json!({"error": {"message": "PLANTED-password is too weak"}}),
        };
        let response = Response::builder()
            .header("set-cookie", "PLANTED-cookie")
            .header("azure-asyncoperation", format!("{ARM}/op?s=PLANTED-signature"));
        Reply::Now(response.body(whole(body.to_string())).unwrap())
    });
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.args(sandbox.to(&origin)).env("ARMTAP_LOG", "trace");
    let server = Server::start(&sandbox, command);
    let (client, path) = (server.client(), format!("{}?sig=PLANTED-query", cluster("a")));
    let body = json!({"properties": {
        "servicePrincipalProfile": {"secret": "PLANTED-secret"}, "windowsProfile": {"adminPassword": "PLANTED-password"},
        "httpProxyConfig": {"httpsProxy": "http://user:PLANTED-proxy@proxy:3128"},
    }});
    let request = client
        .request("PUT", &path)
        .header("authorization", "Bearer PLANTED-token")
        .header("x-ms-authorization-auxiliary", "PLANTED-auxiliary");
    client.try_send(request.body(whole(body.to_string())).unwrap()).unwrap();
    client.send(
        "POST",
        &format!("{}/runCommand", cluster("a")),
        whole(r#"{"command":"PLANTED-command"}"#),
    );
    assert!(
        text(&client.send(
            "POST",
            &format!("{}/listClusterUserCredential", cluster("a")),
            whole("")
        ))
        .contains("PLANTED")
    );

    let outputs = [
        &["export"][..],
        &["export", "--format=har"],
        &["show", "1"],
        &["report", "--format=html"],
    ]
    .map(|arguments| sandbox.armtap(arguments).out);
    assert!(outputs[0].matches("redacted:").count() >= 6 && server.log().contains("forwarded"));
    outputs
        .into_iter()
        .chain([server.log()])
        .for_each(|output| assert!(!output.contains("PLANTED"), "{output}"));
    drop(server);

    // The log is compressed, so each frame in its files is unpacked and searched too.
    let mut unpacked = String::new();
    for (_, bytes) in sandbox.snapshot("data") {
        unpacked += &String::from_utf8_lossy(&bytes);
        for start in memchr::memmem::find_iter(&bytes, &[0x28, 0xb5, 0x2f, 0xfd]) {
            let mut plain = Vec::new();
            _ = zstd::Decoder::new(&bytes[start..]).unwrap().single_frame().read_to_end(&mut plain);
            unpacked += &String::from_utf8_lossy(&plain);
        }
    }
    assert!(unpacked.contains("adminPassword") && !unpacked.contains("PLANTED"));
}

#[test]
fn secrets_that_a_url_or_a_sibling_marks_are_neither_stored_nor_quoted_in_an_error() {
    let cases = [
        ("Microsoft.Web/sites/w/config/appsettings", json!({"DB": "PLANTED-0"})),
        ("Microsoft.ApiManagement/service/a/certificates/c", json!({"data": "PLANTED-1"})),
        ("Microsoft.Kusto/clusters/c/databases/d/scripts/s", json!({"scriptContent": "PLANTED-2"})),
        ("Some.Provider/things/t", json!({"a": {"value": "PLANTED-3", "isSecret": true}})),
        ("Microsoft.Resources/deployments/d", json!({"parameters": {"a": {"value": "PLANTED-4"}}})),
    ];
    let origin = Origin::start(HTTP2, |_| {
        let error =
            json!({"Message": "Refused: PLANTED-0 PLANTED-1 PLANTED-2 PLANTED-3 PLANTED-4"});
        Reply::Now(Response::builder().status(400).body(whole(error.to_string())).unwrap())
    });
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &["--scope", "all"]);
    for (path, sent) in &cases {
        server.client().put(&format!("{GROUP}/providers/{path}"), &properties(sent.clone()));
    }
    let entries = sandbox.exported();
    assert_eq!(entries.len(), cases.len());
    for (sent, entry) in entries.iter().enumerate() {
        assert!(entry.to_string().contains("Refused"), "{entry}");
        (0..=sent).for_each(|it| assert!(!entry.to_string().contains(&format!("PLANTED-{it}"))));
    }
}

fn anonymized(log: String) -> String {
    Sandbox::new().piped(&["export", "--anonymize", "-"], log).out
}

#[test]
fn an_unknown_secret_survives_anonymizing_nowhere() {
    let secrets = [
        "CNRYappsettings",
        "Hunter2",
        "CorrectHorse",
        "Password1",
        "83920174",
        "!#$%^*",
        "pässwört",
    ];
    for secret in secrets {
        let body = json!({"tags": {"note": secret, secret: "x"}, "kind": secret, "sku": {"name": secret},
            "properties": {"description": format!("use {secret} here"), secret: [secret], "mode": secret}});
        let error = json!({"error": {"code": secret, "target": secret, "message": format!("Bad: '{secret}'.")}});
        let headers = json!({"user-agent": format!("{TERRAFORM} {secret}/1.0 AZURECLI/{secret}"),
            "commandname": secret, "etag": secret, "content-type": format!("text/{secret}"),
            "location": format!("https://{secret}.example/{secret}"), format!("x-ms-ratelimit-remaining-{secret}"): "1"});
        let url = format!(
            "{ARM}{GROUP}/providers/A.{secret}/{secret}/{secret}?{secret}={secret}&api-version={secret}"
        );
        let time = "2026-03-01T09:00:00Z";
        let exchange = json!({"v": 1, "seq": 1, "time": time, "method": "PUT", "url": url, "status": 400,
            "writer": {"tool": secret, "appid": secret}, "error": secret,
            "request": {"headers": headers, "body": body}, "response": {"headers": headers, "body": error}});
        let attribute = json!({"path": format!("tags[\"{secret}\"]"), "within": secret, "before": secret, "after": {secret: secret}});
        let plan = json!({"v": 2, "seq": 2, "time": time, "status": null, "plan": {"resources": [{
            "address": format!("module.{secret}.azurerm_subnet.a[\"{secret}\"]"), "tool": "azurerm", "file": secret,
            "object": {"api_version": secret, "kind": secret, "name": secret}, "attributes": [attribute]}]}});
        let anonymous = anonymized(format!("{exchange}\n{plan}\n"));
        assert!(
            anonymous.contains(TERRAFORM) && anonymous.contains("azurerm_subnet"),
            "{anonymous}"
        );
        assert!(!anonymous.to_lowercase().contains(&secret.to_lowercase()), "{anonymous}");
    }
}

#[test]
fn anonymizing_keeps_azures_own_words_and_what_rules_read_in_an_error() {
    let body = json!({"location": "West Europe", "sku": {"tier": "Free"}, "properties": {
        "kubernetesVersion": "1.33.2", "enableRBAC": true, "created": "2026-03-01T09:00:00Z",
        "networkProfile": {"podCidr": "10.244.0.0/16", "outboundType": "managedNATGateway"},
        "agentPoolProfiles": [{"count": 3, "vmSize": "Standard_D4s_v3", "maxSurge": "10%"}]}});
    let message = "Another operation is in progress on agentPoolProfile.vmSize";
    let error = json!({"error": {"code": "ZebraNotReady", "message": message}});
    let anonymous = anonymized(Scenario::aks().exchange("PUT", Some(&body), 409, &error).har());
    for kept in [&body.to_string(), message, "NotReady", "ContainerService/managedClusters/"] {
        assert!(anonymous.contains(kept), "{kept}: {anonymous}");
    }
    assert!(!anonymous.contains("Zebra"));
}

#[test]
fn anonymizing_hides_a_private_arm_host_and_keeps_what_became_of_a_request() {
    let (host, time) = ("https://management.stack.contoso.example:8443", "2026-03-01T09:00:00Z");
    let lines = [
        json!({"v": 1, "seq": 1, "time": time, "method": "PUT", "url": format!("{host}{GROUP}"), "status": 202,
            "response": {"headers": {"location": format!("{host}{GROUP}")}, "body": {"nextLink": format!("{host}{GROUP}")}}}),
        json!({"v": 1, "seq": 2, "time": time, "method": "PUT", "url": format!("{host}{GROUP}"), "status": null,
            "error": "the request was not sent: contoso refused"}),
        json!({"v": 1, "seq": 3, "time": time, "status": null, "gap": {"reason": "the disk failed", "lost": 2}}),
    ];
    let anonymous = anonymized(lines.map(|line| format!("{line}\n")).concat());
    assert_eq!(anonymous.matches(&format!("\"{ARM}/subscriptions/")).count(), 4, "{anonymous}");
    assert!(anonymous.contains("was not sent") && anonymous.contains("the disk failed"));
    assert!(!anonymous.contains("contoso"));
}

#[test]
fn an_anonymized_loop_has_the_same_causes() {
    let tagged = |key: &str, value: &str| json!({"tags": {key: value}});
    let listed = |names: [&str; 2]| properties(json!({"zebras": names}));
    for (sent, held) in [
        (tagged("costCentre", "x"), tagged("costcentre", "x")),
        (tagged("team", "blue-Zebra"), tagged("team", "BLUE-zebra")),
        (tagged("team", "gnu"), tagged("team", "zebra")),
        (listed(["192.0.2.1", "gnu"]), listed(["gnu", "192.0.2.1"])),
        (listed(["192.0.2.1", "gnu"]), listed(["192.0.2.1/32", "gnu"])),
    ] {
        let (story, sandbox) = (Scenario::aks().loops(&sent, &held), Sandbox::new());
        sandbox.write("anonymous.jsonl", anonymized(story.har()));
        let causes = |findings: Vec<serde_json::Value>| {
            Vec::from_iter(
                findings.iter().map(|it| json!([it["rule"], it["suspects"][0]["cause"]])),
            )
        };
        let original = causes(story.findings());
        assert!(!original.is_empty());
        assert_eq!(causes(sandbox.findings(&["anonymous.jsonl"])), original, "{sent}");
    }
}

#[test]
#[cfg(unix)]
fn a_runs_own_summary_has_no_free_text_and_asking_for_it_again_has() {
    use crate::running::{finish, start};

    // It adds a tag to one cluster, and refuses another with a message that quotes the request.
    let origin = Origin::start(HTTP2, |request| {
        let sent: serde_json::Value = serde_json::from_slice(request.body()).unwrap();
        let error =
            json!({"error": {"code": "InvalidParameter", "message": format!("Bad: {sent}")}});
        Reply::Now(match request.uri().path().rsplit('/').next().unwrap() {
            "refused" => reply(400, &error),
            "tagged" => reply(200, &with(&sent, json!({"tags": {"owner": "HUSH-policy"}}))),
            _ => reply(200, &sent),
        })
    });
    let sandbox = Sandbox::new();
    let (child, client) = start(&sandbox, "run", &sandbox.to(&origin));
    for turn in 0..7 {
        let (text, count) = (["HUSH-one", "HUSH-two"][turn % 2], turn % 2);
        let pool = json!({"name": "apps", "count": count, "nodeLabels": {"key": text}, "nodeTaints": [text]});
        client.put(&cluster("rotated"), &json!({"properties": {"agentPoolProfiles": [pool]}}));
        for name in ["tagged", "refused"] {
            client.put(&cluster(name), &json!({"tags": {"licence": "HUSH-sent"}}));
        }
    }
    let summary = finish(child);
    for shown in [
        r#"[name=apps].nodeLabels.key: "(hidden)" → "(hidden)""#,
        "[name=apps].count: 0 → 1",
        "error[flip-flop]",
        "error[write-loop]",
        r#"fix: Add tags["owner"] to your configuration"#,
        "were refused: 400 InvalidParameter",
    ] {
        summary.expect(0, shown);
    }
    assert!(!summary.err.contains("HUSH"), "{}", summary.err);
    let asked = sandbox.armtap(&["runs", "last"]).out;
    assert!(asked.contains("HUSH-two") && asked.contains(r#""owner" = "HUSH-policy""#), "{asked}");
}
