//! The page's addresses, and what it may say. `tests/clients/browser.py` drives it in a browser.

use http::Request;
use serde_json::{Value, json};

use crate::support::net::*;
use crate::support::scenario::*;
use crate::support::*;

fn tagged(value: &str) -> Value {
    with(&properties(json!({})), json!({"tags": {"owner": value}}))
}

fn serving(story: &Scenario) -> (Sandbox, Server) {
    let sandbox = Sandbox::new();
    sandbox.piped(&["import", "-"], story.har()).expect(0, "imported");
    let server = sandbox.serve(&Origin::aks(), &[]);
    (sandbox, server)
}

/// The `main` of the page that an address leads to.
fn open(server: &Server, address: &str) -> String {
    let response = server.get(address);
    match response.headers().get("location") {
        Some(next) => open(server, next.to_str().unwrap()),
        None => text(&response)
            .split_once("<main>")
            .unwrap()
            .1
            .replace("<wbr>", "")
            .replace("&#34;", "\""),
    }
}

#[test]
fn a_name_opens_its_resource_and_one_that_is_not_clear_opens_a_search() {
    let made =
        |story: Scenario, name| story.at(&cluster(name)).creates(&tagged(name), &tagged(name));
    let (_sandbox, server) =
        serving(&["web", "web-eu", "web-us"].into_iter().fold(Scenario::aks(), made));
    assert!(open(&server, "/?resource=WEB").contains("<h2>shop-rg/web</h2>"));
    assert!(open(&server, "/?resource=eu&since=&writer=").contains("<h2>shop-rg/web-eu</h2>"));
    assert_eq!(open(&server, "/?resource=shop-rg").matches("<tr id=").count(), 3);
    assert!(open(&server, "/?resource=none").contains("No resource matches"));
    assert!(open(&server, "/?write=2").contains("#2 PUT shop-rg/web created it"));
    assert!(open(&server, "/?write=3").contains("Exchange #3"));
    assert!(open(&server, "/?changes=1&until=2026-03-01T09:00:10").contains("#2 PUT shop-rg/web<"));
    for (address, status, word) in
        [("/?write=999", 404, "no exchange #999"), ("/?since=soon", 400, "since")]
    {
        assert!(server.get(address).status() == status && open(&server, address).contains(word));
    }
}

#[test]
fn an_echo_or_a_refusal_is_never_shown_as_what_azure_holds() {
    let echo = with(&tagged("echoed"), json!({"properties": {"provisioningState": "Updating"}}));
    let story = Scenario::aks()
        .reads(&tagged("first"))
        .sets(&tagged("held"))
        .gets_refused(&tagged("refused"), 400, json!({"code": "Bad"}))
        .exchange("PUT", Some(&tagged("echoed")), 200, &echo);
    let (_sandbox, server) = serving(&story);
    for (seq, value) in [(6, "refused"), (7, "echoed")] {
        let page = open(&server, &format!("/?write={seq}"));
        assert!(
            page.contains(&format!("\"Sent\">\"{value}\""))
                && !page.contains(&format!("\"After\">\"{value}\"")),
            "{page}"
        );
    }
    let page = open(&server, "/?resource=shop-aks");
    let strips = page.split_once("held by Azure").unwrap().1.split_once("Arrow keys").unwrap().0;
    assert!(
        strips.contains("\"held\"") && !strips.contains("echoed") && !strips.contains("refused")
    );
}

#[test]
fn earlier_and_later_lead_through_every_write_once() {
    let (_sandbox, server) = serving(
        &Scenario::aks().times(250, |story, _| story.puts_at_once(&tagged("a"), &tagged("a"))),
    );
    let follow = |page: &str, text: &str| {
        let link = page.split_once(&format!("\">{text}</a>"))?.0.rsplit_once("href=\"")?.1;
        Some(open(&server, &format!("/{}", link.replace("&#38;", "&"))))
    };
    let back: Vec<_> = std::iter::successors(Some(open(&server, "/?resource=shop-aks")), |page| {
        follow(page, "Earlier")
    })
    .collect();
    assert_eq!(
        back.iter().map(|page| page.matches("<a class=\"mark").count()).collect::<Vec<_>>(),
        [120, 120, 10]
    );
    assert!(back[0].contains("131 to 250 of 250") && follow(&back[0], "Later").is_none());
    assert!(follow(&back[2], "Later").unwrap().contains("11 to 130 of 250"));
}

#[test]
fn the_link_is_printed_at_any_log_level_and_again_on_request() {
    let sandbox = Sandbox::new();
    sandbox.armtap(&["page"]).expect(2, "no `armtap serve` is running");
    let mut command = sandbox.command(&["serve"]);
    command.env("ARMTAP_LOG", "error");
    let (mut child, mut log) = (
        command.args(["--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"]).spawn().unwrap(),
        String::new(),
    );
    std::io::BufRead::read_line(
        &mut std::io::BufReader::new(child.stderr.take().unwrap()),
        &mut log,
    )
    .unwrap();
    let [plain, named] =
        [&["page"][..], &["page", "a b"]].map(|it| sandbox.armtap(it).out.trim().to_owned());
    let (address, path) = named.trim_start_matches("http://").split_once('/').unwrap();
    let visit = |path: &str| {
        let request = Request::get(format!("/{path}"))
            .header("host", "localhost")
            .header("accept", "text/html");
        net::plain(address.parse().unwrap(), request)
    };
    let (signed_in, expired) = (visit(path), visit("?login=old"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(plain.contains("?login=") && log.contains(&plain), "{log}");
    assert_eq!(signed_in.headers()["location"], "/?resource=a+b");
    assert!(
        expired.status() == 401
            && text(&expired).contains("has expired")
            && !expired.headers().contains_key("set-cookie")
    );
}
