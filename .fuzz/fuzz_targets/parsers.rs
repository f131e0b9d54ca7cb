//! Resource ids, paths, files and redaction: no panic, and each agrees with itself.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/arm/mod.rs"]
mod arm;
#[path = "../../src/import/mod.rs"]
mod import;
#[path = "../../src/json/mod.rs"]
mod json;
#[path = "../../src/plan/mod.rs"]
mod plan;
#[path = "../../src/recent.rs"]
mod recent;
#[path = "../../src/record/mod.rs"]
mod record;
#[path = "../../src/redact/mod.rs"]
mod redact;
#[path = "../../src/words.rs"]
mod words;

use redact::{RawExchange, Redactor, SecretKey};

fn assert_stable(once: record::Entry) {
    let twice = Redactor::new(SecretKey::new(b"two")).entry(once.clone()).into_entry();
    assert_eq!(once, twice);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (text, key) = (String::from_utf8_lossy(bytes), SecretKey::new(b"one"));
    if let Ok(path) = text.parse::<json::Path>() {
        assert_eq!(path.to_string().parse::<json::Path>().ok(), Some(path));
    }
    if let Some(id) = arm::ResourceId::parse(&text) {
        assert_eq!(arm::ResourceId::parse(id.as_str()).as_ref(), Some(&id));
        _ = (id.parent(), id.label());
    }
    arm::Url::split(&text).label();

    let mut raw = RawExchange { method: "PUT".into(), url: text.to_string(), ..Default::default() };
    raw.request.body = serde_json::json!({ "note": text }).to_string().into();
    raw.response.body = bytes.to_vec().into();
    assert_stable(Redactor::new(key.clone()).exchange(raw).into_entry());

    let reader = Box::new(std::io::Cursor::new(bytes.to_vec()));
    let log = import::read(vec![import::Input { name: "fuzz".into(), reader }], &key);
    log.into_iter().flatten().flatten().for_each(|entry| assert_stable(entry.into_entry()));

    let reader = Box::new(std::io::Cursor::new(bytes.to_vec()));
    _ = plan::read(import::Input { name: "fuzz".into(), reader }, &[], &key, None, jiff::Timestamp::UNIX_EPOCH);
});
