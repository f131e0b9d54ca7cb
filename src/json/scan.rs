//! Follows a JSON object or array that comes in pieces, to tell which piece can be the next.

#[derive(Clone, Copy, Default)]
pub struct Scan {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

pub enum Scanned {
    Unfinished(Scan),
    /// After this many bytes of the piece.
    Ended(usize),
    /// No JSON goes on like that.
    Broken,
}

impl Scan {
    pub fn is_in_string(self) -> bool {
        self.in_string
    }

    /// It looks at nesting and at which characters there are. The rest is left to a parser.
    pub fn over(mut self, piece: impl AsRef<[u8]>) -> Scanned {
        for (at, byte) in piece.as_ref().iter().enumerate() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.in_string => self.is_escaped = true,
                b'"' if self.depth > 0 => self.in_string = !self.in_string,
                _ if self.in_string || byte.is_ascii_whitespace() => {}
                b'{' | b'[' => self.depth += 1,
                _ if self.depth == 0 => return Scanned::Broken,
                b'}' | b']' if self.depth == 1 => return Scanned::Ended(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ if b",:+-.0123456789Etruefalsn".contains(byte) => {}
                _ => return Scanned::Broken,
            }
        }
        Scanned::Unfinished(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::random;

    #[test]
    fn a_document_ends_at_its_last_byte_wherever_it_is_split() {
        for seed in 0..200 {
            let value = random::value(&mut fastrand::Rng::with_seed(seed), 3);
            let text = json!({"a\\\"}": value, "b": [-1.5e30, null, true, false]}).to_string();
            for (start, rest) in (0..text.len()).filter_map(|at| text.split_at_checked(at)) {
                let Scanned::Unfinished(scan) = Scan::default().over(start) else {
                    panic!("{start}")
                };
                let end = scan.over(format!("{rest}: timestamp=1"));
                assert!(matches!(end, Scanned::Ended(at) if at == rest.len()), "{start} {rest}");
            }
        }
        for other in ["[DEBUG] GET", "Plan: 1 to add", "\"text\"", "{ + tags = 1"] {
            assert!(matches!(Scan::default().over(other), Scanned::Broken), "{other}");
        }
    }
}
