//! `serve`: the API, its guards, the page, retention, and what outlives a restart.

use std::io::{BufRead, BufReader, Write};

use http::Request;
use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::scenario::{Scenario, verdict};
use crate::support::*;

#[test]
fn one_finding_shows_everywhere_and_outlives_a_restart() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    let mut stream = std::net::TcpStream::connect(server.api).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    write!(
        stream,
        "GET /v1/events HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n",
        server.token
    )
    .unwrap();
    read_head(&mut stream).unwrap();

    server.client().apply_four_times(&cluster("a"));
    let findings = sandbox.findings(&[]);
    assert_eq!(verdict(&findings), [format!("error write-loop {SURGE}")]);
    let mut events = BufReader::new(stream).lines().filter_map(|line| {
        serde_json::from_str::<Value>(line.unwrap().strip_prefix("data: ")?).ok()
    });
    assert_eq!(events.find(|event| event["severity"] == "error").unwrap()["id"], findings[0]["id"]);
    eventually("the log has it", || {
        server.log().contains(r#""rule":"write-loop","severity":"error""#)
    });
    assert!(text(&server.get("/metrics")).contains("armtap_no_effect_writes_total 3\n"));
    sandbox.write("export.jsonl", sandbox.armtap(&["export"]).out);
    assert_eq!(sandbox.findings(&["export.jsonl"]), findings);

    let check = |server: &Server| {
        assert_eq!(server.json("/v1/findings")["findings"], json!(findings));
        assert_eq!(server.json("/v1/resources")["resources"][0]["severity"], "error");
        assert!(
            text(&server.get("/metrics"))
                .contains("armtap_active_findings{rule=\"write-loop\",severity=\"error\"} 1\n")
        );
        assert!(
            text(&server.get("/?write=11"))
                .replace("<wbr>", "")
                .contains(&format!("suspect</span> {SURGE}"))
        );
    };
    check(&server);
    let commands = [
        &["log"][..],
        &["show", "5"],
        &["diff", "5"],
        &["diff", "3", "5"],
        &["blame", "a"],
        &["export"],
        &["ca"],
    ];
    let read = || {
        commands.map(|arguments| sandbox.armtap(arguments)).map(|output| (output.code, output.out))
    };
    let while_held = read();
    assert!(while_held.iter().all(|(code, out)| *code == 0 && !out.is_empty()), "{while_held:?}");
    drop(server);
    assert_eq!(read(), while_held);
    check(&sandbox.serve(&origin, &[]));
}

#[test]
fn exchanges_are_filtered_paged_and_diffed() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    for n in 0..5 {
        server.client().put(&cluster("aks-1"), &json!({"tags": {"n": n}}));
        server.client().get(&cluster("aks-10"));
    }
    let all = |query: &str| {
        let (mut seqs, mut cursor) = (Vec::new(), json!(0));
        while !cursor.is_null() {
            let page = server.json(&format!("/v1/exchanges?limit=2&cursor={cursor}&{query}"));
            seqs.extend(
                page["exchanges"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|exchange| exchange["seq"].as_u64().unwrap()),
            );
            cursor = page["next_cursor"].clone();
        }
        seqs
    };
    assert_eq!(all("since=1h&writer=terraform"), (1..=10).collect::<Vec<_>>());
    assert_eq!([all("resource=AKS-1"), all("method=get")], [[1, 3, 5, 7, 9], [2, 4, 6, 8, 10]]);
    assert!(all("writer=az").is_empty() && all("until=2020-01-01").is_empty());
    assert_eq!(
        server.json("/v1/diff?to=5")["changes"],
        json!([{"path": "tags.n", "kind": "changed", "read_only": false, "old": 1, "new": 2}])
    );
    assert_eq!(
        server.json("/v1/diff?from=1&to=9&format=json-patch"),
        json!([{"op": "replace", "path": "/tags/n", "value": 4}])
    );
    assert_eq!(
        server.json("/v1/export?format=har&resource=aks-10")["log"]["entries"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    assert_eq!(server.get("/v1/exchanges/99").status(), 404);
    assert_eq!(server.json("/openapi.json")["paths"].as_object().unwrap().len(), 13);

    let bad = [
        ("exchanges?limit=0", "limit"),
        ("exchanges?cursor=x", "cursor"),
        ("exchanges?since=soon", "since"),
        ("exchanges?colour=red", "colour"),
        ("exchanges/x", "seq"),
        ("diff", "to"),
        ("findings?rule=x", "rule"),
        ("export?format=x", "format"),
    ];
    for (route, parameter) in bad {
        assert_eq!(server.get(&format!("/v1/{route}")).status(), 400, "{route}");
        assert_eq!(server.json(&format!("/v1/{route}"))["parameter"], parameter);
    }
}

#[test]
fn the_api_wants_its_token_and_its_own_host() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &["--api-allow-host=armtap"]);
    let ask = |path: &str, host: &str, header: (&str, &str)| {
        plain(server.api, Request::get(path).header("host", host).header(header.0, header.1))
    };
    let bearer = format!("Bearer {}", server.token);
    for path in [
        "/",
        "/v1/findings",
        "/v1/export",
        "/v1/events",
        "/metrics",
        "/openapi.json",
        "/?login=guess",
    ] {
        assert_eq!(
            ask(path, "localhost", ("authorization", "Bearer guess")).status(),
            401,
            "{path}"
        );
        assert_eq!(
            ask(path, "rebound.example", ("authorization", &bearer)).status(),
            403,
            "{path}"
        );
    }
    assert_eq!(ask("/healthz", "rebound.example", ("x", "")).status(), 200);
    let allowed = ask("/v1/findings", "armtap:8481", ("authorization", &bearer));
    assert!(
        allowed.status() == 200 && !allowed.headers().contains_key("access-control-allow-origin")
    );
    assert_eq!(
        plain(
            server.api,
            Request::delete("/v1/exchanges/1")
                .header("host", "localhost")
                .header("authorization", &bearer)
        )
        .status(),
        405
    );

    let log = server.log();
    assert!(!log.contains(&server.token));
    let signed_in = ask(&log[log.find("/?login=").unwrap()..][..40], "localhost", ("x", ""));
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let page = ask("/", "localhost", ("cookie", cookie));
    assert!(
        page.status() == 200
            && page.headers()["content-security-policy"]
                .to_str()
                .unwrap()
                .starts_with("default-src 'none'")
    );
    assert_eq!(ask("/v1/export", "localhost", ("cookie", cookie)).status(), 401);
}

#[test]
fn the_proxy_is_no_way_to_the_api_and_wants_a_credential_off_loopback() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.armtap(&["serve", "--listen=0.0.0.0:0"]).expect(2, "needs a credential");
    let server = sandbox.serve(&origin, &["--proxy-auth=user:pass"]);
    let credential = "Proxy-Authorization: Basic dXNlcjpwYXNz\r\n";
    let status = |target: &str, headers| connect(server.proxy, target, headers).unwrap().1;
    assert_eq!(
        [
            status("login.example:443", ""),
            status("login.example:443", "Proxy-Authorization: Basic eDp5\r\n")
        ],
        [407; 2]
    );
    assert_eq!(status("login.example:443", credential), 200);
    for target in [
        server.api.to_string(),
        server.proxy.to_string(),
        format!("localhost:{}", server.api.port()),
    ] {
        assert_eq!(status(&target, credential), 403, "{target}");
    }
    let through = Request::get(format!("http://{}/healthz", server.api))
        .header("proxy-authorization", "Basic dXNlcjpwYXNz");
    assert_eq!(plain(server.proxy, through).status(), 405);
}

#[test]
fn retention_by_age_marks_the_cut() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox
        .piped(&["import", "-"], Scenario::aks().times(5, |story, _| story.finds_nothing()).har())
        .expect(0, "imported 5");
    let server = sandbox.serve(&origin, &["--max-age=1h"]);
    server.client().get(&cluster("a"));
    eventually("the old exchanges are cut", || sandbox.exported().len() == 2);
    let entries = sandbox.exported();
    assert_eq!(
        (&entries[0]["gap"], &entries[1]["seq"]),
        (&json!({"reason": "removed by retention", "lost": 5}), &json!(6))
    );
}

#[test]
fn blame_cannot_tell_for_a_resource_whose_bodies_were_not_kept() {
    let origin = Origin::start(HTTP1, |_| Reply::Now(reply(201, &json!({"tags": {"a": "b"}}))));
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &[]);
    for id in [format!("{GROUP}/providers/Microsoft.Network/virtualNetworks/hub"), cluster("kept")]
    {
        server.client().put(&id, &json!({"tags": {"a": "b"}}));
    }
    let unknown = sandbox.armtap(&["blame", "hub"]);
    assert!(unknown.code == 3 && unknown.out.contains("cannot tell"), "{unknown:?}");
    assert!(!unknown.out.contains("No such field"));
    assert_eq!(server.json("/v1/blame?resource=hub")["resources"][0]["unknown_writes"], 1);
    let known = sandbox.armtap(&["blame", "kept", "--field=sku"]);
    assert!(known.code == 0 && known.out.contains("No such field"), "{known:?}");
}

#[test]
fn a_command_that_starts_straight_after_a_request_has_its_answer() {
    let fields: serde_json::Map<_, _> = (0..3000).map(|n| (format!("f{n}"), "v".into())).collect();
    let origin = Origin::start(HTTP1, move |_| Reply::Now(reply(200, &json!([fields, fields]))));
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &[]);
    for count in 1..=5 {
        server.client().get(&cluster("a"));
        assert_eq!(sandbox.armtap(&["log", "--format=json"]).lines().len(), count);
    }
}

#[test]
fn retention_by_size_bounds_the_disk() {
    let (sandbox, origin, mut rng) = (Sandbox::new(), Origin::aks(), fastrand::Rng::with_seed(1));
    let server = sandbox.serve(&origin, &["--max-size=32MiB"]);
    // About 45 MB that will not compress further.
    for _ in 0..150 {
        let noise: Vec<u64> = (0..36_000).map(|_| rng.u64(..)).collect();
        server.client().put(&cluster("a"), &json!({"tags": {"noise": hex::encode(noise.iter().flat_map(|n| n.to_le_bytes()).collect::<Vec<_>>())}}));
    }
    let size = || {
        text(&server.get("/metrics"))
            .lines()
            .find_map(|line| line.strip_prefix("armtap_store_size_bytes ")?.parse::<u64>().ok())
            .unwrap()
    };
    assert!((26 << 20..=32 << 20).contains(&size()), "{} bytes", size());
    eventually("it says so", || server.log().contains("as it keeps at most 32.0 MiB"));
    assert_eq!(
        server.json("/v1/exchanges?limit=1")["exchanges"][0]["gap"]["reason"],
        "removed by retention"
    );
    assert_eq!(server.json("/v1/exchanges/150")["status"], 200);
}
