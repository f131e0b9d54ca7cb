//! From entries to each rendered form, the work grows in step with the input.

use askama::Template;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::exchange::Diff;
use super::{Report, html, text};
use crate::analysis::Analyzer;
use crate::arm::Writer;
use crate::audit::{self, Entries};
use crate::json::Doc;
use crate::json::work::steps_of;
use crate::record::{Entry, Filter};

const GROUP: &str = "/subscriptions/s/resourceGroups/g";
const CLUSTERS: &str = "providers/Microsoft.ContainerService/managedClusters";

type Exchange = (&'static str, String, Option<Doc>, u16, Option<Doc>);

fn entries(exchanges: impl IntoIterator<Item = Exchange>) -> Vec<Entry> {
    let entry = |((method, path, sent, status, held), seq): (Exchange, u64)| {
        let time = Timestamp::from_second(seq as i64).unwrap();
        if method == "gap" {
            return Entry::gap(seq, time, "test", 1);
        }
        let method = method.into();
        let url = format!("https://management.azure.com{path}");
        let writer = Some(Writer::identify("terraform-provider-azapi/v2.0.1", ""));
        let mut entry = Entry { seq, time, method, url, writer, ..Entry::default() };
        entry.request.body = sent;
        entry.status = Some(status);
        entry.response.body = held;
        entry
    };
    exchanges.into_iter().zip(1..).map(entry).collect()
}

fn again(entries: &[Entry]) -> Entries {
    Box::new(entries.iter().cloned().map(Ok).collect::<Vec<_>>().into_iter())
}

fn analyse_and_render(entries: &[Entry]) -> Report {
    let mut analyzer = Analyzer::default();
    for entry in entries {
        analyzer.push(entry);
    }
    let report = Report::new(analyzer.final_analysis(), &[]);
    text::report(&report);
    serde_json::to_string(&report).unwrap();
    html::file(&report, analyzer.resources(), again(entries), &html::View::default())
        .unwrap()
        .render()
        .unwrap();
    report
}

/// Four times the size would take sixteen times the steps, if they grew with its square.
#[track_caller]
fn assert_linear(name: &str, small: usize, run: impl Fn(usize)) {
    let [few, many] = [small, 4 * small].map(|size| steps_of(|| run(size)));
    assert!(many < 5 * few, "{name}: {few} steps, and then {many}");
}

/// `shape` gives a document of some width, in one of several versions.
#[track_caller]
fn assert_linear_in_width(shape: impl Fn(std::ops::Range<usize>, usize) -> Value) {
    assert_linear("width", 200, |width| {
        let path = format!("{GROUP}/{CLUSTERS}/c");
        let docs = [0, 1, 2].map(|version| Doc::from_value(&shape(0..width, version)));
        let error = json!({"error": {"code": "Invalid", "message": "block.k7 and l.size are bad"}});
        let error = Doc::from_value(&error);
        let write = |method, sent: usize, status, held: &Option<Doc>| {
            (method, path.clone(), docs[sent].clone(), status, held.clone())
        };
        let log = entries([
            write("PUT", 0, 201, &docs[0]),
            // A loop, then a refusal, a change that is stored, and a PATCH that is not.
            write("PUT", 1, 200, &docs[0]),
            write("PUT", 1, 200, &docs[0]),
            write("PUT", 1, 400, &error),
            write("PUT", 1, 400, &error),
            write("PUT", 1, 200, &docs[1]),
            write("PATCH", 2, 200, &docs[1]),
        ]);
        assert!(!analyse_and_render(&log).findings.is_empty());
        Diff::between(&log[0], &log[1]).unwrap().to_text();
        let filter = Filter { resource: Some("c".to_owned().into()), ..Filter::default() };
        assert!(
            !audit::blame(again(&log[..1]), &filter, None).unwrap().resources[0].fields.is_empty()
        );
    });
}

#[test]
fn an_object_in_which_all_changes() {
    assert_linear_in_width(
        |all, version| json!({"properties": all.map(|n| (format!("k{n}"), n + version + 1)).collect::<Value>()}),
    );
}

#[test]
fn tags_that_are_all_removed_and_added() {
    assert_linear_in_width(
        |all, version| json!({"tags": all.map(|n| (format!("k{version}-{n}"), "v")).collect::<Value>()}),
    );
}

#[test]
fn a_block_that_is_sent_empty_and_held_full() {
    assert_linear_in_width(|all, version| {
        let value = if version == 1 { "" } else { "v" };
        let block: Value = all.map(|n| (format!("k{n}"), value)).collect();
        json!({"properties": {"block": block}})
    });
}

#[test]
fn members_with_names_that_change_and_are_reordered() {
    assert_linear_in_width(|all, version| {
        let mut pools: Vec<_> =
            all.map(|n| json!({"name": format!("p{n}"), "count": version + 1})).collect();
        pools.rotate_left(version * 50);
        json!({"properties": {"agentPoolProfiles": pools}})
    });
}

#[test]
fn members_without_names_that_all_change() {
    assert_linear_in_width(|all, version| {
        let members: Value = all.map(|n| json!({"size": 3 * n + version + 1})).collect();
        json!({"properties": {"l": members}})
    });
}

#[test]
fn deletions_and_gaps_among_many_resources() {
    let body = Doc::from_value(&json!({"location": "x"}));
    for (method, is_of_group) in [("DELETE", false), ("DELETE", true), ("gap", false)] {
        assert_linear(method, 200, |count| {
            let log = entries((0..count).flat_map(|n| {
                let path = format!("{GROUP}/{CLUSTERS}/c{n}");
                let ended = if is_of_group { GROUP.to_owned() } else { path.clone() };
                [("PUT", path, body.clone(), 201, body.clone()), (method, ended, None, 200, None)]
            }));
            assert!(analyse_and_render(&log).totals.judged_writes >= count as u64);
        });
    }
}
