//! Bytes pass unchanged, and failures name their cause.

use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;

use http::Response;
use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::*;

fn echo(leg: Leg) -> Origin {
    Origin::start(leg, |request| {
        let response =
            Response::builder().status(201).header("x-twice", "1").header("x-twice", "2");
        let response = request
            .headers()
            .get("content-encoding")
            .into_iter()
            .fold(response, |response, value| response.header("content-encoding", value));
        Reply::Now(response.body(chunked(request.body())).unwrap())
    })
}

#[test]
fn requests_and_responses_pass_unchanged_whatever_each_leg_speaks() {
    let body = b"{ \"b\" : 1.50,\n\"a\":\"\\u00e9\" }";
    let targets = [
        "//metadata/endpoints?api-version=1".to_owned(),
        format!("{}/%2e./x?s={}&t=%2B+", cluster("a"), "A".repeat(4096)),
    ];
    for upstream in [HTTP1, HTTP2] {
        let (sandbox, origin) = (Sandbox::new(), echo(upstream));
        let server = sandbox.serve(&origin, &[]);
        for (client, target) in [HTTP1, HTTP2]
            .into_iter()
            .flat_map(|leg| targets.iter().map(move |target| (leg, target)))
        {
            let client = server.client().speaking(client);
            let request = client
                .request("PUT", target)
                .header("authorization", "Bearer x")
                .header("x-odd", &b"caf\xe9"[..]);
            let response = client.try_send(request.body(whole(&body[..])).unwrap()).unwrap();
            assert_eq!((response.status().as_u16(), response.body().as_ref()), (201, &body[..]));
            assert_eq!(
                response.headers().get_all("x-twice").iter().collect::<Vec<_>>(),
                ["1", "2"]
            );

            let seen = origin.requests.lock().unwrap().last().cloned().unwrap();
            assert_eq!(
                (seen.uri().path_and_query().unwrap().as_str(), seen.body().as_ref()),
                (target.as_str(), &body[..])
            );
            assert_eq!(seen.version() == http::Version::HTTP_2, upstream.alpn == "h2");
            let mut names: Vec<_> = seen
                .headers()
                .keys()
                .map(|name| name.as_str())
                .filter(|name| *name != "host")
                .collect();
            names.sort_unstable();
            assert_eq!(names, ["authorization", "content-length", "user-agent", "x-odd"]);
            assert_eq!(seen.headers()["x-odd"].as_bytes(), b"caf\xe9");
        }
        assert_eq!(
            (origin.count(), origin.connections.load(SeqCst)),
            (4, 1),
            "one pooled connection, and no retries"
        );
    }
}

#[test]
fn any_body_is_forwarded_whole_and_is_logged_decoded_or_as_omitted() {
    let (sandbox, origin) = (Sandbox::new(), echo(HTTP1));
    let server = sandbox.serve(&origin, &[]);
    let text = |size: usize| format!("\"{}\"", "x".repeat(size)).into_bytes();
    let cases = [
        ("gzip", gzipped(br#"{"a":1}"#), None),
        ("identity", text(8 << 20), None),
        ("identity", b"<html>".to_vec(), Some("not-json")),
        ("identity", text(17 << 20), Some("too-large")),
        ("gzip", gzipped(text(40 << 20)), Some("too-large")),
        ("gzip", b"not gzip".to_vec(), Some("undecodable")),
        ("identity", b"[".repeat(100_000), Some("too-deep")),
    ];
    for (seq, (encoding, body, omitted)) in (1..).zip(cases) {
        let client = server.client();
        let response = client.try_send(
            client
                .request("PUT", &cluster("a"))
                .header("content-encoding", encoding)
                .body(chunked(&body))
                .unwrap(),
        );
        assert!(*response.unwrap().body() == body, "case {seq}");
        let entry = server.json(&format!("/v1/exchanges/{seq}"));
        for side in ["request", "response"] {
            assert_eq!(
                (entry[side]["omitted"].as_str(), entry[side].get("body").is_some()),
                (omitted, omitted.is_none()),
                "case {seq}"
            );
        }
    }
    assert_eq!(server.json("/v1/exchanges/1")["response"]["body"], json!({"a": 1}));
}

#[test]
fn a_body_of_unknown_length_arrives_whatever_the_method() {
    for (client, upstream) in [(HTTP1, HTTP1), (HTTP2, HTTP1), (HTTP1, HTTP2)] {
        let (sandbox, origin) = (Sandbox::new(), echo(upstream));
        let server = sandbox.serve(&origin, &[]);
        let client = server.client().speaking(client);
        for (method, path) in [("GET", cluster("a")), ("GET", "/".into()), ("DELETE", cluster("a"))]
        {
            let mut request = client.request(method, &path);
            if client.leg.alpn != "h2" {
                request = request.header("transfer-encoding", "chunked");
            }
            let response = client.try_send(request.body(chunked(b"[1]")).unwrap()).unwrap();
            assert_eq!(text(&response), "[1]", "{method} {client:?}", client = client.leg);
        }
    }
}

#[test]
fn a_request_is_offered_again_only_if_the_upstream_says_that_it_never_took_it() {
    let offers = std::sync::atomic::AtomicUsize::new(0);
    let origin = Origin::start(HTTP2, move |request| match request.uri().path() {
        "/busy" if offers.fetch_add(1, SeqCst) == 2 => {
            Reply::Now(Response::new(whole(request.body().clone())))
        }
        "/busy" => Reply::Reset(h2::Reason::REFUSED_STREAM),
        _ => Reply::Reset(h2::Reason::INTERNAL_ERROR),
    });
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &[]);
    assert_eq!(
        (text(&server.client().put("/busy", &json!([1]))).as_str(), origin.count()),
        ("[1]", 3)
    );
    // Go sends a request again after some other reasons.
    let broken = server.client().speaking(HTTP2).try_put("/broken", &json!([1])).unwrap_err();
    let reset = broken.source().and_then(|it| it.downcast_ref::<h2::Error>()?.reason());
    assert_eq!(reset, Some(h2::Reason::INTERNAL_ERROR));
    assert_eq!(origin.count(), 4);
    assert!(text(&server.client().put("/busy", &json!([1]))).contains("was not sent"));
    assert_eq!(sandbox.exported().len(), 3);
}

#[test]
fn a_request_that_crosses_a_goaway_goes_over_a_new_connection() {
    let origin = Origin::aks();
    origin.goaways.store(2, SeqCst);
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &[]);
    assert_eq!(text(&server.client().put(&cluster("a"), &json!({"a": 1}))), r#"{"a":1}"#);
    assert_eq!((origin.count(), origin.connections.load(SeqCst)), (1, 3));
}

#[test]
fn clients_that_stop_reading_hold_up_no_other() {
    let list = bytes::Bytes::from(vec![b'1'; 24 << 20]);
    let origin = Origin::start(HTTP2, move |request| {
        Reply::Now(Response::new(whole(if request.method() == "GET" {
            list.clone()
        } else {
            "{}".into()
        })))
    });
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &[]);
    let stall = |_| {
        let mut client = server.client().raw();
        write!(client, "GET /list HTTP/1.1\r\nHost: management.azure.com\r\n\r\n").unwrap();
        read_head(&mut client).unwrap();
        client
    };
    let _stalled: Vec<_> = (0..6).map(stall).collect();
    let client = server.client();
    let other = std::thread::spawn(move || client.get("/list").body().len());
    eventually("another client has its answer", || other.is_finished());
    assert_eq!(other.join().unwrap(), 24 << 20);
}

#[test]
fn other_hosts_are_tunnelled_unread() {
    let (sandbox, origin) = (Sandbox::new(), echo(HTTP1));
    let server = sandbox.serve(&origin, &[]);
    // This client trusts the origin alone, so it would refuse a certificate of armtap's.
    let mut client = Client::new(server.proxy, &origin.ca_pem);
    client.host = "login.example";
    assert_eq!(text(&client.send("POST", "/token", whole("secret"))), "secret");
    assert_eq!(sandbox.exported(), [Value::Null; 0]);
}

#[test]
fn the_scope_decides_whose_bodies_are_kept() {
    let poll = "/providers/Elsewhere.Provider/results/1";
    let origin = Origin::start(HTTP2, move |request| {
        let response = Response::builder().header(
            if request.method() == "PUT" { "location" } else { "x-none" },
            format!("{ARM}{poll}"),
        );
        Reply::Now(response.body(whole("{}")).unwrap())
    });
    let network = format!("{GROUP}/providers/Microsoft.Network/virtualNetworks/hub/subnets/a");
    for (scope, expected) in [
        ("aks", [true, true, false]),
        ("all", [true; 3]),
        ("microsoft.network/virtualNetworks", [false, false, true]),
    ] {
        let sandbox = Sandbox::new();
        let server = sandbox.serve(&origin, &["--scope", scope]);
        server.client().put(&format!("{}/agentPools/p", cluster("a")), &json!({}));
        server.client().get(poll);
        server.client().get(&network);
        let entries = sandbox.exported();
        assert_eq!(
            entries.iter().map(|entry| entry["response"].get("body").is_some()).collect::<Vec<_>>(),
            expected,
            "{scope}"
        );
        assert!(entries.iter().all(|entry| entry["status"] == 200));
    }
}

#[test]
fn an_unreachable_or_untrusted_upstream_is_a_502_that_says_which() {
    let origin = echo(HTTP1);
    for (port, cause) in [(1, "refused"), (origin.address.port(), "--upstream-ca")] {
        let sandbox = Sandbox::new();
        let server = Server::start(
            &sandbox,
            sandbox.command(&["serve", &format!("--connect-to=::127.0.0.1:{port}")]),
        );
        let response = server.client().put(&cluster("a"), &json!({}));
        assert!(response.status() == 502 && text(&response).contains(cause), "{response:?}");
        let entry = sandbox.exported().remove(0);
        assert!(
            entry["status"].is_null() && entry["error"].as_str().unwrap().contains(cause),
            "{entry}"
        );
    }
    assert_eq!(origin.count(), 0);
}

#[test]
fn the_upstream_is_trusted_if_any_clients_variable_names_its_root() {
    let origin = echo(HTTP1);
    for name in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
        let sandbox = Sandbox::new();
        sandbox.write("company.pem", &origin.ca_pem);
        let mut command =
            sandbox.command(&["serve", &format!("--connect-to=::{}", origin.address)]);
        command.env(name, "company.pem");
        let server = Server::start(&sandbox, command);
        assert_eq!(server.client().put(&cluster("a"), &json!({})).status(), 201, "{name}");
    }
}

#[test]
fn a_variable_that_names_a_company_root_leaves_the_systems_roots_trusted() {
    let (sandbox, origin) = (Sandbox::new(), echo(HTTP1));
    std::fs::create_dir(sandbox.path("company")).unwrap();
    sandbox.write("company/root.pem", &origin.ca_pem);
    let roots_with = |variables: &[(&str, &str)]| {
        let mut command = sandbox.command(&["serve", "--ca-bundle=bundle.pem"]);
        command.envs(variables.iter().copied());
        let _server = Server::start(&sandbox, command);
        sandbox.read("bundle.pem").matches("BEGIN CERTIFICATE").count()
    };
    let (file, folder) = (("SSL_CERT_FILE", "company/root.pem"), ("SSL_CERT_DIR", "company"));
    let usual = roots_with(&[]);
    assert!(usual > 1, "this test needs a system with root certificates");
    assert_eq!([roots_with(&[file]), roots_with(&[folder])], [usual + 1; 2]);
    assert_eq!(roots_with(&[("SSL_CERT_FILE", "")]), usual);
    let with_both = if cfg!(any(windows, target_os = "macos")) { usual + 1 } else { 2 };
    assert_eq!(roots_with(&[file, folder]), with_both);
}

#[test]
fn the_connect_target_the_server_name_and_the_host_must_agree() {
    let (sandbox, origin) = (Sandbox::new(), echo(HTTP1));
    let server = sandbox.serve(&origin, &[]);
    let mut client = server.client();
    let elsewhere =
        http::Request::get("/").header("host", "login.example").body(whole("")).unwrap();
    assert_eq!(client.try_send(elsewhere).unwrap().status(), 421);
    client.server_name = Some("westus.management.azure.com");
    assert!(client.try_send(client.request("GET", "/").body(whole("")).unwrap()).is_err());
    eventually("it is logged", || server.log().contains("named another host"));
    assert_eq!(origin.count(), 0);
}

#[test]
fn a_corporate_proxy_is_taken_from_the_environment() {
    let (outer, inner, origin) = (Sandbox::new(), Sandbox::new(), echo(HTTP2));
    let corporate = outer.serve(&origin, &["--proxy-auth=user:p@ss"]);
    inner.write("corporate.pem", &corporate.ca_pem);
    let mut command = inner.command(&["serve", "--upstream-ca=corporate.pem"]);
    command.env("HTTPS_PROXY", format!("http://user:p%40ss@{}", corporate.proxy));
    assert_eq!(
        Server::start(&inner, command).client().put(&cluster("a"), &json!({})).status(),
        201
    );
    assert_eq!(outer.exported().len(), 1);
    assert!(!inner.read("data/proxy.json").contains("p%40ss"));
}

#[test]
fn the_users_own_ca_is_used_and_checked_first() {
    let (sandbox, origin, key) = (Sandbox::new(), echo(HTTP1), rcgen::KeyPair::generate().unwrap());
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let ca = params.self_signed(&key).unwrap().pem();
    sandbox.write("ca.pem", &ca);
    sandbox.write("key.pem", key.serialize_pem());
    sandbox.write("other.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    sandbox
        .armtap(&["serve", "--ca-cert=ca.pem", "--ca-key=other.pem"])
        .expect(2, "is that its key?");
    let server = sandbox.serve(&origin, &["--ca-cert=ca.pem", "--ca-key=key.pem"]);
    assert_eq!(Client::new(server.proxy, &ca).get("/").status(), 201);
}
