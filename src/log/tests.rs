use std::collections::BTreeSet;
use std::fs;
use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::inbox::{Inbox, Stage};
use super::segment::{DAMAGED, REMOVED};
use super::*;
use crate::json::Doc;
use crate::record::{Entry, Filter};

/// Makes for segments of about a hundred entries, and keeps about 4,000.
const SMALL: Retention = Retention { max_size: Some(4 << 20), max_age: None };

fn home() -> (TempDir, Home) {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::new(dir.path());
    (dir, home)
}

fn at(second: u64) -> Timestamp {
    Timestamp::from_second(second as i64).unwrap()
}

/// An exchange of about a kilobyte that hardly compresses.
fn entry(n: u64, status: Option<u16>) -> Entry {
    let mut rng = fastrand::Rng::with_seed(n);
    let noise: String = (0..1000).map(|_| rng.alphanumeric()).collect();
    let mut entry = Entry { v: 1, time: at(n), status, method: "PUT".into(), ..Entry::default() };
    entry.url = format!("/{n}");
    entry.request.body = Doc::from_value(&json!(noise));
    entry
}

fn fill(home: &Home, numbers: RangeInclusive<u64>) {
    let mut inbox = Inbox::new(home.inboxes().join(numbers.start().to_string()));
    for n in numbers {
        _ = inbox.append(Stage::Whole, at(n), &entry(n, Some(200))).unwrap();
    }
}

fn all(log: &Arc<Log>) -> Vec<Entry> {
    let rows = log.read().unwrap().rows(0, &Filter::default());
    rows.map(|row| row.unwrap().entry().unwrap()).collect()
}

/// What a command sees that only reads.
fn read(home: &Home) -> Vec<Entry> {
    all(&Log::new(home))
}

fn merge(home: &Home, retention: Retention) -> Arc<Log> {
    let log = Log::with_retention(home, retention);
    log.merge().unwrap();
    log
}

fn urls(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|it| it.gap.as_ref().map_or(&it.url, |gap| &gap.reason).as_str()).collect()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in sys::list(from) {
        match file.path().is_dir() {
            true => copy(&file.path(), &to.join(file.file_name())),
            false => _ = fs::copy(file.path(), to.join(file.file_name())).unwrap(),
        }
    }
}

fn copy_of(original: &Home) -> (TempDir, Home) {
    let (dir, home) = home();
    copy(original.dir(), dir.path());
    (dir, home)
}

#[test]
fn inboxes_are_merged_by_time_and_a_write_keeps_its_number_until_it_ends() {
    let (_dir, home) = home();
    let [mut a, mut b] = ["a", "b"].map(|name| Inbox::new(home.inboxes().join(name)));
    b.append(Stage::Begun(7), at(1), &entry(1, None)).unwrap();
    a.append(Stage::Begun(7), at(2), &entry(2, None)).unwrap();
    b.append(Stage::Whole, at(3), &entry(3, Some(200))).unwrap();
    assert_eq!(merge(&home, SMALL).read().unwrap().under_way(), [1, 2].into_iter().collect());

    b.append(Stage::Ended(7), at(4), &entry(1, Some(201))).unwrap();
    a.lose(3);
    drop((a, b));
    let foreseen = read(&home);
    let log = merge(&home, SMALL);
    let entries = all(&log);
    assert_eq!(urls(&entries), ["/1", "/2", "/3", "the disk failed"]);
    assert_eq!((entries[0].status, entries[1].status), (Some(201), None));
    assert_eq!(entries[..3], foreseen[..3]);
    assert_eq!((log.read().unwrap().under_way().len(), sys::list(&home.inboxes()).count()), (0, 0));
}

#[test]
fn an_inbox_that_outlives_its_merge_is_not_merged_twice() {
    let (_dir, home) = home();
    fill(&home, 1..=3);
    let (_kept, earlier) = copy_of(&home);
    merge(&home, SMALL);
    fill(&home, 4..=500);
    let whole = all(&merge(&home, SMALL));
    copy(&earlier.inboxes(), &home.inboxes());
    assert!(whole.len() == 500 && read(&home) == whole && all(&merge(&home, SMALL)) == whole);
}

#[test]
fn a_damaged_line_of_an_inbox_is_a_gap_and_half_a_line_is_nothing() {
    let (_dir, home) = home();
    fill(&home, 1..=4);
    let part = home.inboxes().join("1/1.v1");
    let mut bytes = fs::read(&part).unwrap();
    bytes[1500] ^= 1;
    fs::write(&part, &bytes[..bytes.len() - 10]).unwrap();
    assert_eq!(urls(&all(&merge(&home, SMALL))), ["/1", "a part of the inbox was damaged", "/3"]);
}

#[test]
fn an_outcome_reaches_a_write_that_has_been_sealed_and_none_that_has_been_removed() {
    let (_dir, home) = home();
    let mut slow = Inbox::new(home.inboxes().join("slow"));
    for (first, last) in [(1, 1000), (1001, 2000), (2001, 9000), (9001, 10_000)] {
        slow.append(Stage::Begun(first), at(first), &entry(first, None)).unwrap();
        fill(&home, first + 1..=last);
        merge(&home, SMALL);
        slow.append(Stage::Ended(first), at(last), &entry(first, Some(200))).unwrap();
        let foreseen = read(&home);
        assert!(foreseen == all(&merge(&home, SMALL)), "from {first}");
        let kept = &foreseen[usize::from(first > 2000)..];
        assert!(kept.iter().all(|it| *it == Entry { seq: it.seq, ..entry(it.seq, Some(200)) }));
        assert_eq!(foreseen[0].gap.as_ref().map_or(0, |gap| gap.lost) + kept.len() as u64, last);
    }
}

#[test]
fn rows_that_come_a_few_at_a_time_make_full_segments_and_leave_little_to_parse() {
    let (_dir, home) = home();
    for last in (10..=350).step_by(10) {
        fill(&home, last - 9..=last);
        let foreseen = read(&home);
        let log = merge(&home, SMALL);
        assert!(all(&log) == foreseen && read(&home) == foreseen, "up to {last}");
        assert!(log.read().unwrap().tail_rows().len() < 3, "up to {last}");
    }
    let (_other, at_once) = self::home();
    fill(&at_once, 1..=350);
    merge(&at_once, SMALL);
    let files =
        |home: &Home| sys::list(&home.log()).map(|it| it.file_name()).collect::<BTreeSet<_>>();
    assert_eq!(files(&home), files(&at_once));
}

#[test]
fn the_findings_of_an_hour_need_no_history_of_a_resource_that_was_only_read_and_did_not_change() {
    let (_dir, home) = home();
    let mut inbox = Inbox::new(home.inboxes().join("a"));
    for n in 1..=600 {
        let name = ["still", "changed", "written"][n as usize % 3];
        let mut entry = entry(u64::from(n > 590 && name == "changed"), Some(200));
        entry.method = if n > 590 && name == "written" { "PUT" } else { "GET" }.into();
        entry.url = format!("https://arm/subscriptions/s/resourceGroups/g/providers/A.B/c/{name}");
        entry.time = at(n * 60);
        entry.response = entry.request.clone();
        inbox.append(Stage::Whole, entry.time, &entry).unwrap();
    }
    drop(inbox);
    let history = merge(&home, SMALL).read().unwrap().history(&Focus::Since(at(541 * 60))).unwrap();
    let entries: Vec<_> = history.map(Result::unwrap).collect();
    let count = |name| entries.iter().filter(|it| it.url.ends_with(name)).count();
    assert_eq!(["still", "changed", "written"].map(count), [20, 200, 200]);
}

/// A power cut may leave any part of what had not been synced, with zeros for the rest.
#[test]
fn a_torn_commit_loses_no_row_and_doubles_none() {
    let (_dir, original) = home();
    fill(&original, 1..=10);
    merge(&original, Retention::NONE);
    let synced = fs::read(Tail::path(&original.log())).unwrap().len();
    fill(&original, 11..=20);
    let (_kept, before) = copy_of(&original);
    let whole = all(&merge(&original, Retention::NONE));
    let tail = fs::read(Tail::path(&original.log())).unwrap();
    for end in (synced..tail.len()).step_by(499).chain([tail.len() - 1]) {
        for length in [end, tail.len()] {
            let (_dir, home) = copy_of(&before);
            let mut torn = tail[..end].to_vec();
            torn.resize(length, 0);
            fs::write(Tail::path(&home.log()), torn).unwrap();
            assert!(
                read(&home) == whole && all(&merge(&home, Retention::NONE)) == whole,
                "at {end}"
            );
            fill(&home, 21..=21);
            assert!(all(&merge(&home, Retention::NONE))[..20] == whole && read(&home).len() == 21);
        }
    }
}

#[test]
fn a_segment_that_the_tail_does_not_know_of_is_no_part_of_the_log() {
    let (_dir, home) = home();
    fill(&home, 1..=10);
    merge(&home, SMALL);
    fill(&home, 11..=300);
    let (_other, further) = copy_of(&home);
    let whole = all(&merge(&further, SMALL));
    fs::remove_file(Tail::path(&further.log())).unwrap();
    copy(&further.log(), &home.log());
    // The next sealing cuts elsewhere.
    let larger = Retention { max_size: Some(5 << 20), max_age: None };
    assert!(read(&home) == whole && all(&merge(&home, larger)) == whole && read(&home) == whole);
}

#[test]
fn bad_bytes_anywhere_cost_only_the_frame_that_they_hit_and_leave_a_gap() {
    let (_dir, original) = home();
    for numbers in [1..=330, 331..=340, 341..=350] {
        fill(&original, numbers);
        merge(&original, SMALL);
    }
    let whole = read(&original);
    let mut gaps = 0;
    for file in sys::list(&original.log()) {
        let bytes = fs::read(file.path()).unwrap();
        let places = (0..bytes.len()).step_by(bytes.len() / 7);
        for storage in places.chain([1, 40, 300].map(|it| bytes.len().saturating_sub(it))) {
            let (_dir, home) = copy_of(&original);
            let mut bad = bytes.clone();
            bad[storage] ^= 0x55;
            fs::write(home.log().join(file.file_name()), bad).unwrap();
            let entries = read(&home);
            let storage = format!("{:?} at {storage}", file.file_name());
            let (lost, kept): (Vec<_>, Vec<_>) = entries.iter().partition(|it| it.gap.is_some());
            let lost = lost.iter().flat_map(|it| &it.gap).filter(|gap| gap.reason == DAMAGED);
            let lost: u64 = lost.map(|gap| gap.lost).sum();
            assert!(kept.iter().all(|it| **it == whole[it.seq as usize - 1]), "{storage}");
            assert!(kept.len() as u64 + lost == 350 && lost < 120, "{lost} lost in {storage}");
            gaps += u64::from(lost > 0);

            fill(&home, 351..=500);
            let later = all(&merge(&home, SMALL));
            assert!(later[..entries.len()] == entries && later.len() == entries.len() + 150);
        }
    }
    assert!(gaps > 10);
}

#[test]
fn a_deleted_file_is_a_gap() {
    let (_dir, original) = home();
    fill(&original, 1..=350);
    merge(&original, SMALL);
    let files = sys::list(&original.log()).filter(|file| file.file_name() != retention::STATE);
    for name in files.map(|file| file.file_name()) {
        let (_dir, home) = copy_of(&original);
        fs::remove_file(home.log().join(&name)).unwrap();
        let entries = read(&home);
        let gaps = entries.iter().filter(|it| it.gap.is_some()).count();
        assert!(gaps == 1 && entries.len() > 200, "{name:?}");
    }
}

#[test]
fn whoever_keeps_the_lock_holds_up_no_reader_and_a_writer_only_once() {
    let (_dir, home) = home();
    fill(&home, 1..=300);
    let log = merge(&home, SMALL);
    let lock = FolderLock::take(home.dir(), "lock").unwrap();
    fill(&home, 301..=600);
    let started = Instant::now();
    for _ in 0..20 {
        log.merge().unwrap();
    }
    assert!(!log.is_merged() && started.elapsed() < LONGEST_HOLD * 10);
    let waiting = all(&log);
    drop(lock);
    log.merge().unwrap();
    assert!(log.is_merged() && waiting.len() == 600 && all(&log) == waiting);
}

#[test]
fn a_reader_misses_nothing_while_the_log_is_merged_and_sealed() {
    let (_dir, home) = home();
    let written = AtomicU64::new(0);
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| {
            for last in (40..=2400).step_by(40) {
                fill(&home, last - 39..=last);
                written.store(last, Relaxed);
                merge(&home, SMALL);
            }
        });
        while !writer.is_finished() {
            let least = written.load(Relaxed);
            let entries = read(&home);
            assert!(entries.len() as u64 >= least);
            assert!(entries.iter().zip(1..).all(|(it, n)| it.seq == n && it.time == at(n)));
        }
    });
}

#[test]
fn a_lower_limit_gives_room_back_at_once_and_four_fifths_of_it_is_traffic() {
    let (_dir, home) = home();
    fill(&home, 1..=20_000);
    merge(&home, Retention::NONE);
    for limit in [12 << 20, 4 << 20, 1 << 20] {
        let before = read(&home).iter().filter(|it| it.gap.is_none()).count();
        let log = merge(&home, Retention { max_size: Some(limit), max_age: None });
        let size = sys::size_on_disk(home.dir());
        let entries = read(&home);
        assert!(size <= limit && sys::size_on_disk(&home.log()) >= limit / 5 * 4, "{size}");
        assert_eq!((urls(&entries)[0], entries[entries.len() - 1].seq), (REMOVED, 20_000));
        let said = log.take_removed().unwrap().to_string();
        assert!(said.contains(&format!("oldest {} entries", before + 1 - entries.len())), "{said}");
    }
}

#[test]
fn retention_is_remembered_and_each_limit_changes_only_when_it_is_given() {
    let (_dir, home) = home();
    let day = Some(Duration::from_hours(24));
    merge(&home, SMALL);
    merge(&home, Retention { max_size: None, max_age: day });
    let log = merge(&home, Retention::default());
    assert!(log.retention().unwrap() == Retention { max_age: day, ..SMALL });
}

#[test]
fn an_entry_from_the_future_does_not_keep_older_ones_and_one_from_the_past_takes_no_fresh_one() {
    let now = Timestamp::now();
    let hours = SignedDuration::from_hours;
    // In the tail, and in segments.
    for count in [20, 1000] {
        let (_dir, home) = home();
        let mut inbox = Inbox::new(home.inboxes().join("a"));
        for n in 1..=count {
            let age = match n {
                2 => hours(-90_000),
                _ if n <= count / 2 || n == count - 1 => hours(48),
                _ => hours(1),
            };
            inbox
                .append(Stage::Whole, at(n), &Entry { time: now - age, ..entry(n, None) })
                .unwrap();
        }
        drop(inbox);
        merge(&home, SMALL);
        let max_age = Some(Duration::from_hours(24));
        let entries = all(&merge(&home, Retention { max_size: None, max_age }));
        assert_eq!(urls(&entries)[..2], [REMOVED, &format!("/{}", count / 2 + 1)]);
        assert_eq!(entries.len() as u64, count / 2 + 1);
    }
}
