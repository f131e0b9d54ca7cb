//! Writes a [`Doc`] as compact JSON. Every exchange is written, and serde is slower at that.

use super::{Doc, Kind, Node};

impl Doc {
    pub fn write_to(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        let node = self.node();
        // This does not stop early, and so looks at many bytes at a time.
        let has_escapes = node
            .all_text()
            .bytes()
            .fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
        if has_escapes {
            return serde_json::to_writer(out, self);
        }
        write_plain(node, out);
        Ok(())
    }
}

fn write_plain(node: Node, out: &mut Vec<u8>) {
    let (open, close) = match node.kind() {
        Kind::Object => (b'{', b'}'),
        Kind::Array => (b'[', b']'),
        Kind::String => return quote(node.text(), out),
        Kind::Null | Kind::Bool | Kind::Number => {
            return out.extend_from_slice(node.text().as_bytes());
        }
    };
    out.push(open);
    for (place, child) in node.children().enumerate() {
        if place > 0 {
            out.push(b',');
        }
        if node.kind() == Kind::Object {
            quote(child.key(), out);
            out.push(b':');
        }
        write_plain(child, out);
    }
    out.push(close);
}

#[inline]
fn quote(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json::random;

    #[test]
    fn any_document_reads_back_the_same() {
        let awkward =
            json!([{"a\"b": 1}, "\\", "\n", "\u{7f}é", [1e21, -0.0, 1.5e-7, u64::MAX], {}, [[]]]);
        let random = (0..500).map(|seed| random::value(&mut fastrand::Rng::with_seed(seed), 4));
        for value in random.chain(awkward.as_array().unwrap().clone()) {
            let mut text = Vec::new();
            Doc::from_value(&value).unwrap().write_to(&mut text).unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&text).unwrap(), value);
        }
    }
}
