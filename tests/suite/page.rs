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
    assert!(open(&server, "/?write=3").contains("#3 GET"));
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

#[test]
fn the_changes_of_all_name_a_child_and_an_action_as_the_terminal_does() {
    let pool = json!({"properties": {"count": 1}});
    let story = Scenario::aks()
        .creates(&tagged("a"), &tagged("a"))
        .child("agentPools/gpu", |it| it.creates(&pool, &pool).deletes())
        .child("stop", |it| it.runs("POST", 200, &json!({})));
    let (sandbox, server) = serving(&story);
    let (page, printed) =
        (open(&server, "/?changes=1").replace("</a>", ""), sandbox.armtap(&["changes"]).out);
    for words in
        ["DELETE shop-rg/shop-aks/gpu deleted it", "POST shop-rg/shop-aks/stop was accepted"]
    {
        assert!(page.contains(words) && printed.contains(words), "{words}: {page}");
    }
}

#[test]
fn a_write_or_a_read_that_is_cited_for_a_field_opens_with_that_field_marked() {
    let limited =
        properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}));
    let open_to_all = with(&tagged("new"), properties(json!({})));
    let withdrawn = Scenario::aks()
        .creates(&limited, &limited)
        .loops(&open_to_all, &with(&limited, tagged("new")));
    let (shown, hidden) = (properties(json!({"fqdn": "a.example"})), properties(json!({})));
    let flapping = Scenario::aks().times(3, |story, _| story.reads(&shown).reads(&hidden));
    for (story, field) in [(withdrawn, "authorizedIPRanges"), (flapping, "fqdn")] {
        let (sandbox, server) = serving(&story);
        let (page, file) = (
            open(&server, "/?resource=shop-aks"),
            sandbox.armtap(&["report", "--format=html"]).out,
        );
        let card = page.split_once("<article").unwrap().1.split_once("</article>").unwrap().0;
        let links: Vec<_> =
            card.split("<a href=\"").skip(1).map(|it| it.split_once('"').unwrap().0).collect();
        assert!(links.len() > 3, "{card}");
        for link in links {
            let (rest, finding) = link.rsplit_once("&#38;finding=").unwrap();
            let live = open(&server, &format!("/{}", link.replace("&#38;", "&")));
            let id = format!("id=\"w{}-{finding}\"", rest.rsplit_once("write=").unwrap().1);
            for page in [&live, &file] {
                let row = page.split_once(&id).unwrap().1.split_once("</tbody>").unwrap().0;
                assert!(row.contains("class=\"suspect\"") && row.contains(field), "{link}: {row}");
            }
        }
    }
}

#[test]
fn each_side_has_a_key_as_it_was_spelt() {
    let tags = |key: &str| with(&properties(json!({})), json!({"tags": {key: "42"}}));
    let story =
        Scenario::aks().reads(&tags("costcenter")).puts(&tags("CostCenter"), &tags("costcenter"));
    let page = open(&serving(&story).1, "/?write=2");
    assert!(page.contains("\"Sent\"><b>CostCenter</b>: \"42\""), "{page}");
    assert!(page.contains("\"After\"><b>costcenter</b>: \"42\""), "{page}");
    assert!(story.text().contains(r#"you send {"CostCenter":"42"}"#), "{}", story.text());
}

#[test]
fn a_filter_says_which_active_findings_it_leaves_out() {
    let (sent, held) = (
        with_pool(json!({"upgradeSettings": {}})),
        with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}})),
    );
    let start = Scenario::aks().reads(&held).entries[0]["startedDateTime"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let until_now = jiff::Timestamp::now().duration_since(start).as_mins();
    let story = Scenario::aks().after_minutes(until_now - 30).loops(&sent, &held);
    let (_sandbox, server) = serving(&story);
    assert!(open(&server, "/?resource=shop-aks&since=5m").contains("leave out 1 active error"));
    assert!(!open(&server, "/?resource=shop-aks&since=1h").contains("leave out"));
}

#[test]
fn a_write_in_the_middle_of_two_long_fights_opens_under_its_own() {
    let state = |owner: &str, size: u32| with(&tagged(owner), properties(json!({"size": size})));
    let story = Scenario::unknown().reads(&state("a", 1)).times(30, |story, _| {
        let undone = |story: Scenario, rival: &Value| {
            story
                .by(CROSSPLANE)
                .puts_at_once(rival, rival)
                .by(TERRAFORM)
                .puts_at_once(&state("a", 1), &state("a", 1))
        };
        undone(undone(story, &state("b", 1)), &state("a", 2))
    });
    let (_sandbox, server) = serving(&story);
    for (seq, field) in
        [(58, "tags.owner"), (60, "tags.owner"), (62, "properties.size"), (64, "properties.size")]
    {
        let page = open(&server, &format!("/?write={seq}"));
        assert_eq!(page.matches("<details class=\"finding").count(), 1, "{page}");
        assert!(page.contains(&format!("suspect</span> {field}")), "{page}");
    }
}

#[test]
fn a_write_whose_effect_shows_only_in_the_parent_is_drawn_once() {
    let vault = |people: &[&str]| {
        properties(
            json!({"accessPolicies": people.iter().map(|it| json!({"objectId": it})).collect::<Value>()}),
        )
    };
    let story =
        Scenario::of("Microsoft.KeyVault/vaults").reads(&vault(&["a"])).times(3, |story, _| {
            let added = story.child("accessPolicies/add", |it| {
                it.exchange("PUT", Some(&vault(&["b"])), 200, &vault(&["b"]))
            });
            added.reads(&vault(&["a", "b"])).puts_at_once(&vault(&["a"]), &vault(&["a"]))
        });
    let page = open(&serving(&story).1, "/?resource=thing");
    assert_eq!(page.matches("<a class=\"mark").count(), 6, "{page}");
    assert_eq!(page.matches("<a class=\"mark changed").count(), 6, "{page}");
    assert!(!page.contains("changed nothing</h3>"), "{page}");
}

#[test]
fn a_refusal_has_azures_message() {
    let error = |message: &str| json!({"code": "Bad", "message": message});
    let story = Scenario::aks()
        .gets_refused(&tagged("a"), 400, error("No <b>room</b>."))
        .starts(&tagged("b"), &json!({"status": "Failed", "error": error("Out of quota.")}))
        .child("stop", |it| it.runs("POST", 400, &json!({"error": error("It is busy.")})));
    let (_sandbox, server) = serving(&story);
    for (seq, message) in [(1, "No &#60;b&#62;room"), (2, "Out of quota."), (5, "It is busy.")] {
        assert!(
            open(&server, &format!("/?write={seq}")).contains(&format!("Azure says: {message}")),
            "{seq}"
        );
    }
}

#[test]
fn changes_are_listed_by_time_after_an_import_of_older_traffic() {
    let changing = |story: Scenario, name: &str| {
        story.at(&cluster(name)).times(70, |story, n| {
            story.puts_at_once(&tagged(&n.to_string()), &tagged(&n.to_string()))
        })
    };
    let (sandbox, server) = serving(&changing(Scenario::aks().after_minutes(600), "later"));
    sandbox
        .piped(&["import", "-"], changing(Scenario::aks(), "earlier").har())
        .expect(0, "imported");
    let first = open(&server, "/?changes=1");
    let link =
        first.rsplit_once("earlier changes</a>").unwrap().0.rsplit_once("href=\"").unwrap().1;
    let second =
        open(&server, &format!("/{}", link.split_once('"').unwrap().0.replace("&#38;", "&")));
    let rows = first.split("<li ").skip(1).chain(second.split("<li ").skip(1));
    let times: Vec<_> = rows.map(|row| &row.split_once("facts\">").unwrap().1[..19]).collect();
    assert_eq!(times.len(), sandbox.armtap(&["changes", "--format=json"]).lines().len());
    assert!(times.len() > 100 && times.is_sorted_by(|a, b| a > b), "{times:?}");
}

#[test]
fn a_menu_that_lacks_some_writers_says_so() {
    for (writers, in_list, in_history) in [(3, false, false), (70, true, false), (510, true, true)]
    {
        let story = Scenario::aks().times(writers, |story, n| {
            story.signed_in(10_000_000 + n as u32).exchange(
                "PUT",
                Some(&tagged("a")),
                200,
                &tagged("a"),
            )
        });
        let (_sandbox, server) = serving(&story);
        let is_cut = |address| open(&server, address).contains("<option disabled>There are more");
        assert_eq!((is_cut("/"), is_cut("/?resource=shop-aks")), (in_list, in_history));
    }
}

#[test]
fn a_search_finds_a_subscription_only_by_its_whole_id() {
    let subscription = "0a1b2c3d-7777-4777-8777-777777777777";
    let made = |story: Scenario, name: &str| {
        let id =
            format!("/subscriptions/{subscription}/resourceGroups/rg/providers/A.B/things/{name}");
        story.at(&id).creates(&tagged(name), &tagged(name))
    };
    let (_sandbox, server) = serving(&["web-77", "web-1"].into_iter().fold(Scenario::aks(), made));
    let found = |words: &str| open(&server, &format!("/?q={words}")).matches("<tr id=").count();
    let pasted =
        format!("/subscriptions/{subscription}/resourceGroups/rg/providers/A.B/things/web-1");
    assert_eq!(["77", "2c3", subscription, &pasted].map(found), [1, 0, 2, 1]);
}
