//! Crashes, bad disks, bad upstreams and bad clients: traffic flows, and no write is lost unannounced.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::*;

/// `ARMTAP_TEST_KILLS=100` makes the long run.
#[test]
fn after_kill_9_under_load_every_write_that_reached_the_upstream_is_in_the_log_once() {
    let kills: usize = std::env::var("ARMTAP_TEST_KILLS").map_or(4, |kills| kills.parse().unwrap());
    let (sandbox, origin, mut rng) = (Sandbox::new(), Origin::aks(), fastrand::Rng::with_seed(9));
    for round in 0..kills {
        // With this limit, the kills fall on sealing too.
        let server = sandbox.serve(&origin, &["--max-size=16MiB"]);
        let enough = origin.count() + rng.usize(10..150);
        std::thread::scope(|threads| {
            for writer in 0..8 {
                let client = server.client();
                threads.spawn(move || {
                    let body = |n| json!({"tags": {"id": format!("{round}-{writer}-{n}"), "filler": "x".repeat(6000)}}).to_string();
                    (0..10_000).find(|&n| client.try_send(client.request("PUT", &cluster("a")).body(whole(body(n))).unwrap()).is_err())
                });
            }
            eventually("the load is on", || origin.count() >= enough);
            drop(server);
        });
    }
    let mut logged = HashSet::new();
    for entry in sandbox.exported() {
        let id = entry["request"]["body"]["tags"]["id"].to_string();
        assert!(logged.insert(id) || entry["request"]["omitted"] == "incomplete", "twice: {entry}");
    }
    for request in origin.requests.lock().unwrap().iter() {
        let id = serde_json::from_slice::<Value>(request.body()).unwrap()["tags"]["id"].to_string();
        assert!(logged.contains(&id), "{id} reached the upstream, and is not in the log");
    }
    println!(
        "{kills} kills: all {} writes that reached the upstream are in the log",
        origin.count()
    );
}

#[test]
fn traffic_flows_while_nobody_reads_the_warnings() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &["--connect-to=closed.example:443:127.0.0.1:1"]);
    let unread = server.leave_log_unread();
    // Far more warnings than a pipe has room for.
    for _ in 0..2000 {
        assert_eq!(connect(server.proxy, "closed.example:443", "").unwrap().1, 502);
    }
    assert_eq!(server.client().put(&cluster("a"), &json!({})).status(), 200);
    drop(unread);
    eventually("they are written", || server.log().matches("cannot tunnel").count() > 1000);
}

#[test]
fn while_the_disk_fails_traffic_flows_and_afterwards_the_gap_is_marked() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    let limit_files = |size| {
        prlimit(
            Some(Pid::from_child(&server.child)),
            Resource::Fsize,
            Rlimit { current: size, maximum: None },
        )
        .unwrap()
    };
    let write =
        |name: &str| assert_eq!(server.client().put(&cluster(name), &json!({})).status(), 200);

    write("before");
    assert_eq!(sandbox.exported().len(), 1);
    limit_files(Some(100));
    (0..5).for_each(|_| write("during"));
    eventually("it has failed", || server.json("/healthz")["recording"] == false);
    assert!(text(&server.get("/metrics")).contains("armtap_recording 0\n"));
    limit_files(None);
    eventually("it records again", || server.json("/healthz")["recording"] == true);
    write("after");

    let entries = sandbox.exported();
    assert!(
        entries[0]["url"].as_str().unwrap().ends_with("before")
            && entries.last().unwrap()["url"].as_str().unwrap().ends_with("after")
    );
    assert_eq!(entries[entries.len() - 2]["gap"], json!({"reason": "the disk failed", "lost": 5}));
    assert!(
        sandbox.armtap(&["report"]).out.contains("1 gap in the log")
            && server.log().contains("Traffic still flows")
    );
}

/// Each entry's resource, or why there is a gap.
fn outline(sandbox: &Sandbox) -> Vec<String> {
    let name = |entry: &Value| match entry["url"].as_str() {
        Some(url) => url.rsplit('/').next().unwrap().to_owned(),
        None => {
            format!("{} lost: {}", entry["gap"]["lost"], entry["gap"]["reason"].as_str().unwrap())
        }
    };
    sandbox.exported().iter().map(name).collect()
}

fn only_inbox(sandbox: &Sandbox) -> std::path::PathBuf {
    std::fs::read_dir(sandbox.path("data/inbox")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn an_inbox_whose_lock_is_deleted_or_cannot_be_opened_is_not_taken_for_finished() {
    for is_unreadable in [false, true] {
        let (sandbox, origin) = (Sandbox::new(), Origin::aks());
        let (child, client) = crate::running::start(&sandbox, "run", &sandbox.to(&origin));
        client.put(&cluster("before"), &json!({}));
        let lock = only_inbox(&sandbox).join("lock");
        std::fs::remove_file(&lock).unwrap();
        if is_unreadable {
            std::os::unix::fs::symlink("lock", &lock).unwrap();
        }
        assert_eq!(outline(&sandbox), ["before"]);
        client.put(&cluster("after"), &json!({}));
        _ = std::fs::remove_file(&lock);
        crate::running::finish(child).expect(0, "#2 PUT");
        assert_eq!(outline(&sandbox), ["before", "after"]);
        assert!(sandbox.snapshot("data/inbox").is_empty());
    }
}

#[test]
fn when_its_inbox_is_deleted_a_proxy_marks_a_gap_and_starts_another() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let options = [sandbox.to(&origin), vec!["--fail-on=error".into()]].concat();
    let (child, client) = crate::running::start(&sandbox, "run", &options);
    for name in ["lost", "gone"] {
        client.put(&cluster(name), &json!({}));
    }
    let part = only_inbox(&sandbox).join("1.v1");
    eventually("all is written", || std::fs::read_to_string(&part).unwrap().lines().count() == 4);
    std::fs::rename(sandbox.path("data/inbox"), sandbox.path("bin")).unwrap();
    client.put(&cluster("after"), &json!({}));
    crate::running::finish(child).expect(3, "its inbox was deleted");
    assert_eq!(outline(&sandbox), ["2 lost: its inbox was deleted", "after"]);
}

#[test]
fn a_proxy_that_cannot_make_its_inbox_says_so_and_leaves_a_gap_in_its_place() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let run = |name: &str| {
        let (child, client) = crate::running::start(&sandbox, name, &sandbox.to(&origin));
        client.put(&cluster(name), &json!({}));
        crate::running::finish(child)
    };
    run("before");
    std::fs::remove_dir(sandbox.path("data/inbox")).unwrap();
    sandbox.write("data/inbox", "in the way");
    run("lost").expect(0, "1 exchange went through but could not be recorded");

    let server = sandbox.serve(&origin, &[]);
    server.client().put(&cluster("lost"), &json!({}));
    eventually("it has failed", || server.json("/healthz")["recording"] == false);
    // It tries again four times a second.
    std::thread::sleep(Duration::from_millis(600));
    assert_eq!(server.json("/healthz")["recording"], false);
    drop(server);

    std::fs::remove_file(sandbox.path("data/inbox")).unwrap();
    run("after");
    let gap = "1 lost: the disk failed";
    assert_eq!(outline(&sandbox), ["before", gap, gap, "after"]);
}

#[test]
fn a_damaged_log_is_read_and_written_on_with_a_gap_and_a_warning() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.armtap(&["import", LOOP]).expect(0, "imported");
    let mut bytes = std::fs::read(sandbox.path("data/log/tail")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    sandbox.write("data/log/tail", &bytes);
    sandbox.armtap(&["export"]).expect(0, "is damaged. A gap marks whatever cannot be read");

    let server = sandbox.serve(&origin, &[]);
    assert_eq!(server.client().put(&cluster("a"), &json!({})).status(), 200);
    assert_eq!(server.json("/v1/exchanges/30")["method"], "PUT");
    assert_eq!(outline(&sandbox), ["29 lost: the log is damaged here", "a"]);
}

#[test]
fn reading_takes_in_what_waits_in_an_inbox_and_changes_no_file() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.armtap(&["import", LOOP]).expect(0, "imported");
    let (mut child, client) = crate::running::start(&sandbox, "run", &sandbox.to(&origin));
    client.put(&cluster("a"), &json!({}));
    child.kill().unwrap();
    child.wait().unwrap();
    let before = sandbox.snapshot("data");
    let export = sandbox.armtap(&["export"]);
    assert_eq!((export.lines().len(), export.err.as_str()), (30, ""));
    assert!(sandbox.armtap(&["report"]).out.contains(SURGE));
    assert!(sandbox.armtap(&["show", "30"]).out.contains("managedClusters/a"));
    assert!(sandbox.snapshot("data") == before);
}

#[test]
fn a_burst_of_large_reads_keeps_no_write_out_of_the_log() {
    let fields: serde_json::Map<_, _> =
        (0..200).map(|n| (format!("f{n}"), "value".into())).collect();
    let list = bytes::Bytes::from(json!({"value": vec![fields; 2000]}).to_string());
    let origin = Origin::start(HTTP1, move |request| {
        let body = if request.method() == "GET" { list.clone() } else { "{}".into() };
        Reply::Now(http::Response::new(whole(body)))
    });
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &[]);
    let mut writes = 0;
    std::thread::scope(|threads| {
        let read = |client: Client| move || (0..5).for_each(|_| _ = client.get(&cluster("")));
        let readers = [(); 6].map(|()| threads.spawn(read(server.client())));
        while readers.iter().any(|reader| !reader.is_finished()) {
            server.client().put(&cluster("a"), &json!({"n": writes}));
            writes += 1;
        }
    });
    let count = |method: &str| {
        let page = server.json(&format!("/v1/exchanges?method={method}&limit=1000"));
        let page = page["exchanges"].as_array().unwrap();
        assert!(page.iter().all(|entry| entry["gap"].is_null()));
        page.len()
    };
    eventually("all is logged", || (count("GET"), count("PUT")) == (30, writes.min(1000)));
}

#[test]
fn resets_stalls_and_throttling_reach_the_client_once_and_the_log() {
    let origin =
        Origin::start(HTTP1, |request| match request.uri().path().rsplit('/').next().unwrap() {
            "reset" => Reply::HangUp,
            "stall" => Reply::After(Duration::from_secs(60), reply(200, &json!({}))),
            _ => Reply::Now(
                http::Response::builder()
                    .status(429)
                    .header("retry-after", "17")
                    .body(whole("{}"))
                    .unwrap(),
            ),
        });
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&origin, &["--upstream-timeout=2s"]);
    // Any status would make an SDK send the write again.
    for client in [HTTP1, HTTP2].map(|leg| server.client().speaking(leg)) {
        for name in ["reset", "stall"] {
            let answer = client.try_put(&cluster(name), &json!({}));
            assert!(answer.is_err(), "{name}: {answer:?}");
        }
    }
    assert_eq!(server.client().put(&cluster("busy"), &json!({})).headers()["retry-after"], "17");
    let entries = sandbox.exported();
    let is_unknown = |entry: &Value| {
        entry["status"].is_null() && entry["error"].to_string().contains("the outcome is unknown")
    };
    assert!(entries[..4].iter().all(is_unknown) && entries[4]["status"] == 429, "{entries:?}");
    assert_eq!(origin.count(), 5);
}

#[test]
fn a_client_that_hangs_up_leaves_a_write_with_an_unknown_outcome() {
    let (sandbox, origin) = (
        Sandbox::new(),
        Origin::start(HTTP2, |_| Reply::After(Duration::from_secs(60), reply(200, &json!({})))),
    );
    let server = sandbox.serve(&origin, &[]);
    for (length, logged) in [(100, 1), (2, 2)] {
        let mut client = server.client().raw();
        write!(
            client,
            "PUT {} HTTP/1.1\r\nHost: management.azure.com\r\nContent-Length: {length}\r\n\r\n{{}}",
            cluster("a")
        )
        .unwrap();
        eventually("a whole request has arrived", || origin.count() == logged - 1);
        drop(client);
        eventually("it is logged", || {
            sandbox.exported().iter().filter(|entry| entry["error"].is_string()).count() == logged
        });
    }
    let entries = sandbox.exported();
    assert_eq!(entries[0]["request"]["omitted"], "incomplete");
    assert!(entries[0]["error"].as_str().unwrap().contains("was not sent"));
    assert!(
        entries[1]["status"].is_null()
            && entries[1]["error"].as_str().unwrap().contains("the outcome is unknown")
    );
}

#[test]
fn a_write_that_is_slow_while_the_log_moves_on_still_gets_its_outcome() {
    let wait = |request: &http::Request<_>| {
        Duration::from_secs(if request.uri().path().ends_with("slow") { 4 } else { 0 })
    };
    let (sandbox, origin) = (
        Sandbox::new(),
        Origin::start(HTTP2, move |request| Reply::After(wait(request), reply(200, &json!({})))),
    );
    let server = sandbox.serve(&origin, &[]);
    let client = server.client();
    let slow = std::thread::spawn(move || client.put(&cluster("slow"), &json!({})));
    eventually("the write is under way", || origin.count() == 1);
    (0..4)
        .for_each(|_| _ = server.client().put(&cluster("a"), &json!({"x": "x ".repeat(400_000)})));
    slow.join().unwrap();
    assert_eq!(
        sandbox
            .armtap(&["log", "--format=json"])
            .lines()
            .iter()
            .map(|entry| entry["status"].clone())
            .collect::<Value>(),
        json!([200, 200, 200, 200, 200])
    );
    assert_eq!(server.json("/v1/diff?to=5")["from"], 4);
}

/// Fails the test if the system does not allow that many.
fn allow_open_files(count: u64) {
    let limit = getrlimit(Resource::Nofile);
    assert!(
        limit.maximum.is_none_or(|most| most >= count),
        "this test needs `ulimit -Hn` of {count}"
    );
    if limit.current.is_some_and(|current| current < count) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(count), ..limit }).unwrap();
    }
}

/// The two tests with many connections may run at once, beside others.
const MANY_FILES: u64 = 8192;

#[test]
fn garbage_silence_oversized_headers_and_a_thousand_idle_tunnels_hold_nothing_up() {
    allow_open_files(MANY_FILES);
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    let tunnel = |host: &str| connect(server.proxy, &format!("{host}:443"), "").unwrap();
    let idle: Vec<_> = (0..1000).map(|_| tunnel("login.example")).collect();
    assert!(idle.iter().all(|(_, status)| *status == 200));
    let silent =
        [std::net::TcpStream::connect(server.proxy).unwrap(), tunnel("management.azure.com").0];
    for mut stream in
        [std::net::TcpStream::connect(server.proxy).unwrap(), tunnel("management.azure.com").0]
    {
        stream.write_all(b"\x00\x01 garbage\r\n\r\n").unwrap();
        stream.read_to_end(&mut Vec::new()).expect("garbage closes the connection");
    }
    let mut client = server.client().raw();
    // Just as much as the proxy reads. Anything more would have it reset the connection.
    let mut head = b"GET / HTTP/1.1\r\nHost: management.azure.com\r\nX: ".to_vec();
    head.resize(128 << 10, b'x');
    client.write_all(&head).unwrap();
    assert!(read_head(&mut client).unwrap().starts_with("HTTP/1.1 431"));

    assert_eq!(server.client().put(&cluster("a"), &json!({})).status(), 200);
    assert_eq!(origin.count(), 1);
    for mut stream in silent {
        stream.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
        assert!(stream.read_to_end(&mut Vec::new()).is_ok(), "an unfinished handshake is closed");
    }
}

#[test]
fn past_the_limit_on_connections_the_next_gets_refused_at_once() {
    allow_open_files(MANY_FILES);
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &[]);
    let open = || connect(server.proxy, "management.azure.com:443", "").unwrap();
    let held: Vec<_> = (0..4096).map(|_| open()).collect();
    assert_eq!((held[4095].1, open().1), (200, 503));
    drop(held);
    eventually("there is room again", || open().1 == 200);
}
