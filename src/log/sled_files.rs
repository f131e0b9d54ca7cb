//! Reads the files of sled 0.34 without sled, which cannot read past a bad byte, and which writes
//! to whatever it opens.
//!
//! `db` is a row of segments. Each has a header with its place in the log, and then messages, each
//! with a checksum. A message replaces a page of the tree, or adds one change to it. A large one
//! stands in a file under `blobs`. A `snap.*` file sums up the log to the place in its name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Buf;
use foldhash::{HashMap, HashSet};

use crate::sys;

const SEGMENT: u64 = 512 << 10;
const SEGMENT_HEADER: usize = 20;
/// No message starts this close to the end of a segment.
const MARGIN: usize = 32;
/// A checksum and a kind.
const BLOB_HEADER: usize = 5;

// The kinds of message that matter here.
const END_OF_SEGMENT: u8 = 2;
const FREE: u8 = 4;
const NODE: u8 = 8;
const BLOB_NODE: u8 = 9;
const LINK: u8 = 10;
const BLOB_LINK: u8 = 11;

struct Message {
    kind: u8,
    segment: u64,
    page: u64,
    body: Range<usize>,
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    Some(match u64::from(bytes.try_get_u8().ok()?) {
        first @ ..=240 => first,
        first @ ..=248 => 240 + 256 * (first - 241) + u64::from(bytes.try_get_u8().ok()?),
        249 => 2288 + u64::from(bytes.try_get_u16().ok()?),
        first => bytes.try_get_uint_le(first as usize - 247).ok()?,
    })
}

fn slice<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

/// The message at `at`, if it is sound, and was not left by an earlier use of the segment.
fn message(segment: &[u8], number: Option<u64>, at: usize) -> Option<Message> {
    let mut rest = segment.get(at..)?;
    let (sum, kind) = (rest.try_get_u32_le().ok()?, rest.try_get_u8().ok()?);
    if !(1..=BLOB_LINK).contains(&kind) {
        return None;
    }
    let (length, its_number, page) = (varint(&mut rest)?, varint(&mut rest)?, varint(&mut rest)?);
    if number.is_some_and(|number| number != its_number) {
        return None;
    }
    let start = segment.len() - rest.len();
    let body = start..start.checked_add(usize::try_from(length).ok()?)?;
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(segment.get(body.clone())?);
    hasher.update(&segment[at + 4..start]);
    (!hasher.finalize() == sum).then_some(Message { kind, segment: its_number, page, body })
}

/// Every sound message of a segment, each with whether damage had to be skipped to reach it.
fn messages(segment: &[u8], number: u64) -> impl Iterator<Item = (Message, bool)> {
    let mut next = SEGMENT_HEADER;
    std::iter::from_fn(move || {
        let mut places = next..segment.len();
        let (at, found) = places.find_map(|at| Some((at, message(segment, Some(number), at)?)))?;
        let follows_damage = at > next;
        next = if found.kind == END_OF_SEGMENT { segment.len() } else { found.body.end };
        Some((found, follows_damage))
    })
}

struct Segment {
    number: u64,
    offset: u64,
    has_header: bool,
}

pub(super) struct Files {
    dir: PathBuf,
    db: File,
    /// In the order of the log.
    segments: Vec<Segment>,
    /// Before this place in the log, a segment is missing if nothing in it was needed any more.
    stable: u64,
}

/// Where a value lies. There may be too many to hold.
pub(super) struct Location {
    blob: Option<u64>,
    offset: u64,
    length: usize,
    sum: u32,
}

pub(super) fn read_at(mut file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Files {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let (db, mut segments, mut blanked, mut stable) =
            (File::open(dir.join("db"))?, Vec::new(), Vec::new(), 0);
        for offset in (0..db.metadata()?.len()).step_by(SEGMENT as usize) {
            let mut header = read_at(&db, offset, SEGMENT_HEADER as u64)?;
            header.resize(SEGMENT_HEADER, 0);
            let mut fields = &header[..];
            if !fields.get_u32_le() == crc32fast::hash(fields) {
                let [place, stable_to] = [(); 2].map(|()| fields.get_i64_le() ^ i64::MAX);
                stable = stable.max(u64::try_from(stable_to).unwrap_or(0));
                segments.push(Segment { number: place as u64 / SEGMENT, offset, has_header: true });
                continue;
            }
            let bytes = read_at(&db, offset, SEGMENT)?;
            // A large store has many segments that were never written, and a search of each is slow.
            let is_unused = bytes.iter().fold(0, |bits, byte| bits | byte) == 0;
            let mut places = 0..if is_unused { 0 } else { bytes.len() };
            let first = places.find_map(|at| message(&bytes, None, at));
            // With nothing sound in it, it may have been the last.
            let number = first.map_or(u64::MAX / SEGMENT, |message| message.segment);
            let list = if header == [0; SEGMENT_HEADER] { &mut blanked } else { &mut segments };
            list.push(Segment { number, offset, has_header: false });
        }
        // sled itself blanks the headers of the last segments when a crash has torn them, and then
        // uses their numbers again.
        blanked.retain(|it| {
            it.number < stable / SEGMENT && segments.iter().all(|other| other.number != it.number)
        });
        segments.append(&mut blanked);
        segments.sort_by_key(|segment| segment.number);
        Ok(Self { dir: dir.to_owned(), db, segments, stable })
    }

    /// The place in the log up to which the newest snapshot goes.
    fn snapshot(&self) -> u64 {
        let place = |file: fs::DirEntry| {
            u64::from_str_radix(file.file_name().to_str()?.strip_prefix("snap.")?, 16).ok()
        };
        sys::list(&self.dir).filter_map(place).max().unwrap_or(0)
    }

    /// Whether sled can open this and lose nothing. It replays the log from the snapshot on, and at
    /// a bad byte it silently drops sound messages, and then overwrites them.
    pub fn replays_whole(&self) -> io::Result<bool> {
        let snapshot = self.snapshot();
        // How far the log goes without a break.
        let mut reached = snapshot / SEGMENT * SEGMENT;
        // A blob is deleted once its page has been replaced, and not before.
        let mut broken_pages = HashSet::default();
        for segment in self.segments.iter().filter(|it| it.number >= snapshot / SEGMENT) {
            let (bytes, start) =
                (read_at(&self.db, segment.offset, SEGMENT)?, segment.number * SEGMENT);
            let follows =
                start == reached || reached.is_multiple_of(SEGMENT) && start <= self.stable;
            if !segment.has_header || !follows {
                return Ok(false);
            }
            reached = start + SEGMENT_HEADER as u64;
            for (message, follows_damage) in messages(&bytes, segment.number) {
                match self.content(&message, &bytes) {
                    _ if follows_damage => return Ok(false),
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Ok(false),
                    Err(_) => _ = broken_pages.insert(message.page),
                    Ok(_) if matches!(message.kind, FREE | NODE | BLOB_NODE) => {
                        _ = broken_pages.remove(&message.page)
                    }
                    Ok(_) => {}
                }
                let is_last =
                    message.kind == END_OF_SEGMENT || message.body.end + MARGIN > SEGMENT as usize;
                reached = start + if is_last { SEGMENT } else { message.body.end as u64 };
            }
        }
        Ok(broken_pages.is_empty() && reached + SEGMENT_HEADER as u64 >= snapshot)
    }

    fn blob(&self, number: u64) -> PathBuf {
        self.dir.join("blobs").join(number.to_string())
    }

    /// For a message that stands in a file of its own, that file's number and content.
    fn content(&self, message: &Message, segment: &[u8]) -> io::Result<Option<(u64, Vec<u8>)>> {
        if !matches!(message.kind, BLOB_NODE | BLOB_LINK) {
            return Ok(None);
        }
        let number = (&segment[message.body.clone()]).try_get_u64_le()?;
        let blob = fs::read(self.blob(number))?;
        let mut rest = &blob[..];
        let is_sound = rest.try_get_u32_le()? == crc32fast::hash(rest) && !rest.is_empty();
        if is_sound { Ok(Some((number, blob))) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    /// The last sound value of each key. Deletions are passed over: a deleted value may be the only
    /// copy that is left.
    pub fn values(&self) -> io::Result<BTreeMap<Vec<u8>, Location>> {
        // Within a page, keys are stored without the start that they share.
        let (mut values, mut prefixes) = (BTreeMap::new(), HashMap::<u64, Vec<u8>>::default());
        for segment in &self.segments {
            let bytes = read_at(&self.db, segment.offset, SEGMENT)?;
            for (message, _) in messages(&bytes, segment.number) {
                let Ok(blob) = self.content(&message, &bytes) else { continue };
                let (file, base, body) = match &blob {
                    Some((_, blob)) => (&blob[..], 0, &blob[BLOB_HEADER..]),
                    None => (&bytes[..], segment.offset, &bytes[message.body]),
                };
                let prefix = prefixes.entry(message.page).or_default();
                let pairs = match message.kind {
                    NODE | BLOB_NODE => leaf(body, prefix),
                    LINK | BLOB_LINK => insertion(body),
                    _ => None,
                };
                for (key, value) in pairs.unwrap_or_default() {
                    let location = Location {
                        blob: blob.as_ref().map(|(number, _)| *number),
                        offset: base + (value.as_ptr().addr() - file.as_ptr().addr()) as u64,
                        length: value.len(),
                        sum: crc32fast::hash(value),
                    };
                    values.insert([&prefix[..], key].concat(), location);
                }
            }
        }
        Ok(values)
    }

    /// `None` if it cannot be read, or if a process that holds the store has overwritten it since.
    pub fn read(&self, at: &Location) -> Option<Vec<u8>> {
        let blob = at.blob.map(|number| File::open(self.blob(number))).transpose().ok()?;
        let bytes = read_at(blob.as_ref().unwrap_or(&self.db), at.offset, at.length as u64).ok()?;
        (crc32fast::hash(&bytes) == at.sum).then_some(bytes)
    }
}

type Pairs<'a> = Vec<(&'a [u8], &'a [u8])>;

/// The keys and values of a page, if it is a leaf. It sets the page's prefix.
fn leaf<'a>(mut node: &'a [u8], prefix: &mut Vec<u8>) -> Option<Pairs<'a>> {
    let node = &mut node;
    let _merging = (varint(node)?, varint(node)?, node.try_get_u8().ok()?);
    let (shared, lowest, _highest) = (node.try_get_u8().ok()?, slice(node)?, slice(node)?);
    *prefix = lowest.get(..usize::from(shared))?.to_vec();
    node.try_get_u8().ok().filter(|kind| *kind == 0)?;
    let keys: Vec<_> = (0..varint(node)?).map(|_| slice(node)).collect::<Option<_>>()?;
    keys.into_iter().map(|key| Some((key, slice(node)?))).collect()
}

fn insertion(mut link: &[u8]) -> Option<Pairs<'_>> {
    link.try_get_u8().ok().filter(|kind| *kind == 0)?;
    Some(vec![(slice(&mut link)?, slice(&mut link)?)])
}
