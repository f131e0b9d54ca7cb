//! Each file of the log is a row of frames. A frame has a checksum and can be found again after bad
//! bytes, so damage costs the frames that it hits and no more.

use std::io::{self, Read, Seek, SeekFrom};

use bytes::{Buf, BufMut, Bytes};

/// No text has its first byte, so traffic cannot pass for a frame.
const MAGIC: &[u8] = b"\xffat";
/// The magic, a kind, the content's length, and a CRC-32 of the kind and the content.
pub(super) const HEADER: usize = 12;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Router = b'h' as isize,
    Commit = b'c' as isize,
    Rows = b'r' as isize,
    Terms = b't' as isize,
    Directory = b'd' as isize,
}

pub(super) struct Frame {
    kind: u8,
    pub content: Bytes,
    /// The offset just after it.
    pub end: usize,
}

impl Frame {
    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u8
    }
}

fn checksum(kind: u8, content: &[u8]) -> u32 {
    let mut sum = crc32fast::Hasher::new_with_initial(kind.into());
    sum.update(content);
    sum.finalize()
}

pub(super) fn put(out: &mut Vec<u8>, kind: Kind, content: &[u8]) {
    out.put_slice(MAGIC);
    out.put_u8(kind as u8);
    out.put_u32(content.len() as u32);
    out.put_u32(checksum(kind as u8, content));
    out.put_slice(content);
}

fn parse(bytes: &Bytes, start: usize) -> Option<Frame> {
    let mut header = bytes.get(start..start + HEADER)?.strip_prefix(MAGIC)?;
    let kind = header.get_u8();
    let length = header.get_u32();
    let sum = header.get_u32();
    let end = start + HEADER + length as usize;
    let content = bytes.slice_ref(bytes.get(start + HEADER..end)?);
    (checksum(kind, &content) == sum).then_some(Frame { kind, content, end })
}

/// The sound frames, in order.
pub(super) fn all(bytes: &Bytes) -> impl Iterator<Item = Frame> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let frame = memchr::memmem::find_iter(&bytes[from..], MAGIC)
            .find_map(|at| parse(bytes, from + at))?;
        from = frame.end;
        Some(frame)
    })
}

/// Up to `length` bytes from `start` on.
pub(super) fn read_at(mut file: impl Read + Seek, start: u64, length: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// The content of the frame at `start`, unless it is damaged.
pub(super) fn content_at(mut file: impl Read + Seek, start: u32) -> io::Result<Option<Bytes>> {
    let header = read_at(&mut file, start.into(), HEADER as u64)?;
    let Some(mut length) = header.get(4..8) else { return Ok(None) };
    let whole = read_at(file, start.into(), HEADER as u64 + u64::from(length.get_u32()))?;
    Ok(parse(&whole, 0).map(|frame| frame.content))
}

/// Content that starts with a line of JSON.
pub(super) fn with_json(value: &impl serde::Serialize, rest: &[u8]) -> io::Result<Vec<u8>> {
    Ok([&serde_json::to_vec(value)?, &b"\n"[..], rest].concat())
}

pub(super) fn split_json<T: serde::de::DeserializeOwned>(content: &Bytes) -> Option<(T, Bytes)> {
    let end = memchr::memchr(b'\n', content)?;
    Some((serde_json::from_slice(&content[..end]).ok()?, content.slice(end + 1..)))
}
