use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use super::inbox::{Inbox, Stage};
use super::*;
use crate::json::Doc;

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
    (entry.url, entry.request.body) = (format!("/{n}"), Doc::from_value(&json!(noise)));
    entry
}

fn open(home: &Home, on_damage: OnDamage) -> Result<Arc<Store>, StoreError> {
    let store = Store::closed(home, on_damage);
    store.open()?;
    store.take_in(None, drop)?;
    store.sync().map(|()| store)
}

fn fill(home: &Home, numbers: std::ops::RangeInclusive<u64>) {
    let mut inbox = Inbox::new(home.inboxes().join(numbers.start().to_string()));
    numbers.for_each(|n| inbox.append(Stage::Whole, at(n), &entry(n, Some(200))).unwrap());
}

fn all(store: &Arc<Store>) -> Vec<Entry> {
    store.entries(&Filter::default()).map(Result::unwrap).collect()
}

fn in_place(home: &Home) -> Vec<Entry> {
    let rows = read_in_place(&home.store(), &home.inboxes()).unwrap();
    rows.map(|row| row.unwrap().entry().unwrap()).collect()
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

#[test]
fn inboxes_are_merged_by_time_and_a_write_keeps_its_number_until_it_ends() {
    let (_dir, home) = home();
    let [mut a, mut b] = ["a", "b"].map(|name| Inbox::new(home.inboxes().join(name)));
    b.append(Stage::Begun(7), at(1), &entry(1, None)).unwrap();
    a.append(Stage::Begun(7), at(2), &entry(2, None)).unwrap();
    b.append(Stage::Whole, at(3), &entry(3, Some(200))).unwrap();
    assert_eq!(open(&home, OnDamage::Fail).unwrap().under_way().unwrap(), [2, 1]);

    b.append(Stage::Ended(7), at(4), &entry(1, Some(201))).unwrap();
    a.lose(3);
    drop((a, b));
    let (foreseen, store) = (in_place(&home), open(&home, OnDamage::Fail).unwrap());
    let entries = all(&store);
    assert_eq!(urls(&entries), ["/1", "/2", "/3", "the disk failed"]);
    assert_eq!((entries[0].status, entries[1].status), (Some(201), None));
    assert_eq!(entries[..3], foreseen[..3]);
    assert_eq!((store.under_way().unwrap().len(), sys::list(&home.inboxes()).count()), (0, 0));
}

#[test]
fn an_inbox_that_outlives_its_intake_is_not_taken_in_twice() {
    let (_dir, home) = home();
    fill(&home, 1..=3);
    let store = Store::closed(&home, OnDamage::Fail);
    store.open().unwrap();
    store.take_in(None, drop).unwrap();
    drop(store);
    assert_eq!(urls(&in_place(&home)), ["/1", "/2", "/3"]);
    assert_eq!(urls(&all(&open(&home, OnDamage::Fail).unwrap())), ["/1", "/2", "/3"]);
}

#[test]
fn a_damaged_line_of_an_inbox_is_a_gap_and_half_a_line_is_nothing() {
    let (_dir, home) = home();
    fill(&home, 1..=4);
    let part = home.inboxes().join("1/1.v1");
    let mut bytes = fs::read(&part).unwrap();
    bytes[1500] ^= 1;
    fs::write(&part, &bytes[..bytes.len() - 10]).unwrap();
    let entries = all(&open(&home, OnDamage::Fail).unwrap());
    assert_eq!(urls(&entries), ["/1", "a part of the inbox was damaged", "/3"]);
}

#[test]
fn the_files_give_what_sled_does_after_retention_and_late_outcomes() {
    let (_dir, home) = home();
    let mut slow = Inbox::new(home.inboxes().join("slow"));
    for round in 0..4 {
        let first = round * 2000 + 1;
        slow.append(Stage::Begun(round), at(first), &entry(first, None)).unwrap();
        fill(&home, first + 1..=first + 1999);
        let store = open(&home, OnDamage::Fail).unwrap();
        slow.append(Stage::Ended(round), at(first + 2000), &entry(first, Some(200))).unwrap();
        store.take_in(Some(48 << 20), drop).unwrap();
        store.sync().unwrap();
        assert!(in_place(&home) == all(&store), "round {round}");
    }
    assert_eq!(urls(&in_place(&home))[0], "removed by retention");
}

#[test]
fn damage_after_the_last_sync_is_made_good_from_the_inbox() {
    let (_dir, home) = home();
    fill(&home, 1..=10);
    let store = open(&home, OnDamage::Fail).unwrap();
    fill(&home, 11..=2000);
    store.take_in(None, drop).unwrap();
    let whole = all(&store);
    drop(store);
    let mut db = fs::read(home.store().join("db")).unwrap();
    db.chunks_mut(100_000).skip(1).for_each(|stretch| stretch[0] ^= 1);
    fs::write(home.store().join("db"), db).unwrap();
    for entries in [in_place(&home), all(&open(&home, OnDamage::Mend).unwrap())] {
        // sled may have moved the ten synced rows to where a bad byte is. They are then a gap.
        let synced = entries.strip_suffix(&whole[10..]).unwrap();
        assert!(synced == &whole[..10] || urls(synced).contains(&"the store is damaged here"));
    }
}

/// A bad byte may lie before sled's snapshot, where it shows only when its page is read, or after.
#[test]
fn bad_bytes_anywhere_cost_only_the_blocks_that_they_hit_and_leave_a_gap() {
    let (base, original) = home();
    for numbers in [1..=2000, 2001..=4000] {
        fill(&original, numbers);
        open(&original, OnDamage::Fail).unwrap();
    }
    let (whole, mut gaps) = (in_place(&original), 0);
    let db = fs::read(original.store().join("db")).unwrap();
    for place in (0..db.len() - 32).step_by(db.len() / 16).chain([(512 << 10) + 5]) {
        let (dir, home) = home();
        copy(base.path(), dir.path());
        let mut bad = db.clone();
        // sled's file often has an older copy, which would make up for the damage.
        let copies: Vec<_> =
            memchr::memmem::find_iter(&db, &db[place..place + 32]).take(9).collect();
        for at in if copies.len() < 9 { copies } else { vec![place] } {
            bad[at..at + 4].copy_from_slice(&[0xde, 0xad, 0xbe, 0xef]);
        }
        fs::write(home.store().join("db"), bad).unwrap();

        let salvaged = in_place(&home);
        let mended = all(&open(&home, OnDamage::Mend).unwrap());
        for entries in [salvaged, mended] {
            let lost: u64 =
                entries.iter().filter_map(|it| it.gap.as_ref()).map(|gap| gap.lost).sum();
            let kept: Vec<_> = entries.iter().filter(|it| it.gap.is_none()).collect();
            assert!(kept.iter().all(|it| **it == whole[it.seq as usize - 1]), "at {place}");
            assert!(kept.len() as u64 + lost == 4000 && lost < 2000, "{lost} lost at {place}");
            gaps += u64::from(lost > 0);
        }
    }
    assert!(gaps > 0);
}
