//! Seeded random traffic, in which the order of keys and the order of the log must not matter.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::engine::Analyzer;
use super::timeline::in_finishing_order;
use crate::arm::Writer;
use crate::json::Doc;
use crate::record::Entry;

const SEEDS: u64 = 120;
const PROVIDERS: &str = "https://management.azure.com/subscriptions/s/resourceGroups/g/providers";
const AGENTS: [&str; 3] =
    ["terraform-provider-azurerm/4.1.0", "pulumi-azure-native/3.1.0", "AZURECLI/2.9.0"];

/// What a writer wants. There are few, so that writes repeat and undo each other.
fn wish(rng: &mut Rng) -> Value {
    let mut pick = |from: &[Value]| from[rng.usize(..from.len())].clone();
    json!({
        "tags": pick(&[json!({}), json!({"a": "1", "b": "1"}), json!({"a": "2", "B": "2"})]),
        "properties": {
            "upgradeSettings": pick(&[json!({}), json!({"maxSurge": "33%"})]),
            "tier": pick(&[json!("basic"), json!("Premium")]),
            "size": pick(&[json!(1), json!(9)]),
            "rules": pick(&[json!([]), json!([{"ip": "a", "on": true}, {"ip": "b", "on": false}])]),
        },
    })
}

/// What Azure makes of it.
fn stored(wish: &Value) -> Value {
    let mut state = wish.clone();
    let defaults =
        json!({"upgradeSettings": {"maxSurge": "10%", "drain": 30}, "tier": "Basic", "size": 5});
    for (key, default) in defaults.as_object().unwrap() {
        if [json!({}), json!("basic"), json!(9)].contains(&state["properties"][key]) {
            state["properties"][key] = default.clone();
        }
    }
    state
}

/// Exchanges in the order in which they began. Some are slow, and overlap those after them.
fn traffic(rng: &mut Rng) -> Vec<Entry> {
    let cluster = format!("{PROVIDERS}/Microsoft.ContainerService/managedClusters/c");
    let urls = [format!("{cluster}/agentPools/p"), cluster, format!("{PROVIDERS}/A.B/things/t")];
    let wishes: Vec<_> = AGENTS.iter().map(|_| wish(rng)).collect();
    let mut states = vec![Some(stored(&wishes[0])); urls.len()];
    let mut time = Timestamp::default();
    let exchange = |_| {
        let at = rng.usize(..urls.len());
        let writer = rng.usize(..AGENTS.len()).saturating_sub(rng.usize(..2));
        time += SignedDuration::from_millis(rng.i64(100..3000));
        let (method, sent) = match rng.u8(..20) {
            0 => ("DELETE", None),
            1..9 => ("PUT", Some(&wishes[writer])),
            _ => ("GET", None),
        };
        let status = match (method, &states[at]) {
            ("PUT", _) if rng.u8(..6) == 0 => 400,
            ("PUT", None) => 201,
            ("GET", None) => 404,
            _ => 200,
        };
        if method != "GET" && status < 300 {
            states[at] = sent.map(stored);
        }
        let mut entry = Entry {
            time,
            method: method.into(),
            url: urls[at].clone(),
            status: Some(status),
            ..Entry::default()
        };
        entry.duration_ms = Some(if rng.u8(..4) == 0 { rng.f64() * 9000.0 } else { 20.0 });
        entry.writer = Some(Writer::identify(AGENTS[writer], ""));
        entry.request.body = sent.and_then(Doc::from_value);
        entry.response.body =
            states[at].as_ref().filter(|_| status < 300).and_then(Doc::from_value);
        entry
    };
    (0..120).map(exchange).collect()
}

/// As the log has it: a write gets its number when it is sent, and a read when it has finished.
fn as_stored(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_key(|entry| if entry.is_write() { entry.time } else { entry.end() });
    entries.into_iter().zip(1..).map(|(entry, seq)| Entry { seq, ..entry }).collect()
}

fn findings(entries: impl Iterator<Item = Entry>) -> Value {
    let mut analyzer = Analyzer::default();
    for entry in entries {
        analyzer.push(&entry);
    }
    serde_json::to_value(analyzer.final_analysis().findings).unwrap()
}

fn shuffled(rng: &mut Rng, value: &Value) -> Value {
    match value {
        Value::Array(members) => members.iter().map(|member| shuffled(rng, member)).collect(),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            rng.shuffle(&mut fields);
            fields.into_iter().map(|(key, value)| (key.clone(), shuffled(rng, value))).collect()
        }
        plain => plain.clone(),
    }
}

#[test]
fn shuffling_keys_changes_no_finding() {
    let mut rules = std::collections::BTreeSet::new();
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let entries = as_stored(traffic(rng));
        let shuffle = |mut entry: Entry| {
            for body in entry.request.body.iter_mut().chain(&mut entry.response.body) {
                *body = Doc::from_value(&shuffled(rng, &body.node().to_value())).unwrap();
            }
            entry
        };
        let expected = findings(entries.iter().cloned());
        rules
            .extend(expected.as_array().unwrap().iter().map(|finding| finding["rule"].to_string()));
        assert_eq!(findings(entries.into_iter().map(shuffle)), expected, "seed {seed}");
    }
    assert!(rules.len() >= 5, "the traffic is too dull: {rules:?}");
}

#[test]
fn live_stored_and_imported_order_give_the_same_findings() {
    let mut order_mattered = 0;
    for seed in 0..SEEDS {
        let stored = as_stored(traffic(&mut Rng::with_seed(seed)));
        let sorted = |key: fn(&Entry) -> Timestamp| {
            let mut entries = stored.clone();
            entries.sort_by_key(key);
            entries.into_iter()
        };
        // A running proxy is asked for its findings all along.
        let mut live = Analyzer::default();
        for entry in sorted(Entry::end) {
            live.push(&entry);
            if entry.seq % 10 == 0 {
                live.fresh_findings();
            }
        }
        let live = serde_json::to_value(live.final_analysis().findings).unwrap();
        assert_eq!(findings(in_finishing_order(stored.iter().cloned())), live, "seed {seed}");
        assert_eq!(findings(in_finishing_order(sorted(|entry| entry.time))), live, "seed {seed}");
        order_mattered += usize::from(findings(stored.iter().cloned()) != live);
    }
    assert!(order_mattered > 0, "nothing overlaps in this traffic");
}
