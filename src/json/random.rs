//! Seeded random documents and text, for property tests.

use fastrand::Rng;
use serde_json::{Value, json};

const KEYS: [&str; 9] = ["name", "id", "Name", "a", "b.c", "d/~e", "", "password", "value"];
const TEXTS: [&str; 8] = ["", "x", "X", "y]", "z=\"1\",", "é\n", "*", "AccountKey=abc;x=1"];

pub fn value(rng: &mut Rng, depth: u32) -> Value {
    let pick = |rng: &mut Rng, from: &[&'static str]| from[rng.usize(..from.len())];
    match rng.u8(..if depth == 0 { 5 } else { 11 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(-2..3).into(),
        3 => (f64::from(rng.i8(..)) + 0.5).into(),
        4 => pick(rng, &TEXTS).into(),
        5 => (0..rng.u8(..5)).map(|_| value(rng, depth - 1)).collect(),
        6 | 7 => (0..rng.u8(..5))
            .map(|_| json!({"name": pick(rng, &TEXTS), "a": value(rng, depth - 1)}))
            .collect(),
        _ => (0..rng.u8(..5)).map(|_| (pick(rng, &KEYS), value(rng, depth - 1))).collect(),
    }
}

/// A relative of `from`: some parts replaced, dropped, added or shuffled.
pub fn mutated(rng: &mut Rng, from: &Value) -> Value {
    match from {
        _ if rng.u8(..10) == 0 => value(rng, 2),
        Value::Array(members) => {
            let mut members: Vec<Value> = members.iter().map(|each| mutated(rng, each)).collect();
            members.retain(|_| rng.u8(..6) != 0);
            if rng.u8(..3) == 0 {
                members
                    .insert(rng.usize(..=members.len()), json!({"name": rng.u8(..).to_string()}));
            }
            if rng.u8(..4) == 0 {
                rng.shuffle(&mut members);
            }
            members.into()
        }
        Value::Object(fields) => {
            let kept: Vec<_> = fields.iter().filter(|_| rng.u8(..8) != 0).collect();
            kept.into_iter().map(|(key, each)| (key.clone(), mutated(rng, each))).collect()
        }
        same => same.clone(),
    }
}

/// Up to `most` of the pieces, strung together.
pub fn text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}
