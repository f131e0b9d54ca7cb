//! Undoes the escapes with which an error may quote a value.

/// A text in lower case, with some layers of JSON's, URLs' and XML's escapes undone.
pub(super) struct Unescaped {
    pub bytes: Vec<u8>,
    /// Where each byte, and the end, stands in the original, if that is elsewhere.
    starts: Option<Vec<u32>>,
}

impl Unescaped {
    pub fn new(text: &str) -> Self {
        Self { bytes: text.as_bytes().to_ascii_lowercase(), starts: None }
    }

    pub fn start(&self, at: usize) -> usize {
        self.starts.as_ref().map_or(at, |starts| starts[at] as usize)
    }

    /// `None` if there is nothing left to undo.
    pub fn unescaped(&self) -> Option<Self> {
        memchr::memchr3(b'\\', b'%', b'&', &self.bytes)?;
        let mut bytes = Vec::new();
        let mut starts = Vec::new();
        let mut at = 0;
        while at < self.bytes.len() {
            let length = unescape(&self.bytes[at..], &mut bytes);
            if length.is_none() {
                bytes.push(self.bytes[at]);
            }
            starts.resize(bytes.len(), self.start(at) as u32);
            at += length.unwrap_or(1);
        }
        starts.push(self.start(at) as u32);
        bytes.make_ascii_lowercase();
        (bytes.len() < at).then_some(Self { bytes, starts: Some(starts) })
    }
}

/// Adds what the escape at the start of `text` stands for, and gives its length.
fn unescape(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let hex = |digits| u32::from_str_radix(std::str::from_utf8(text.get(digits)?).ok()?, 16).ok();
    let (byte, length) = match text {
        [b'\\', b'u', ..] => {
            out.extend(char::from_u32(hex(2..6)?)?.encode_utf8(&mut [0; 4]).bytes());
            return Some(6);
        }
        [b'\\', b'n', ..] => (b'\n', 2),
        [b'\\', b'r', ..] => (b'\r', 2),
        [b'\\', b't', ..] => (b'\t', 2),
        [b'\\', plain @ (b'"' | b'\'' | b'\\' | b'/'), ..] => (*plain, 2),
        [b'%', ..] => (hex(1..3)? as u8, 3),
        [b'&', name @ ..] => {
            let names =
                ["amp;", "lt;", "gt;", "quot;", "apos;", "#39;"].into_iter().zip(*b"&<>\"''");
            let (entity, byte) =
                names.into_iter().find(|(it, _)| name.starts_with(it.as_bytes()))?;
            (byte, 1 + entity.len())
        }
        _ => return None,
    };
    out.push(byte);
    Some(length)
}
