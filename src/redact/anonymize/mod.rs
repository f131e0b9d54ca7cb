//! Swaps ids, names and addresses for consistent stand-ins, so that a log can be shared.
//!
//! It takes two passes: the first collects every name, so that the stand-ins can sort as they do.

mod stand_in;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::{Captures, Regex};
use serde_json::Value;

use self::stand_in::{self, HEX, WORDS};
use crate::arm::host::is_arm;
use crate::arm::operation::is_operation_type;
use crate::arm::{Profile, Url, unescaped};
use crate::json::{Doc, Kind, Node, Step};
use crate::record::{Entry, Planned};

/// The parts of a text that have a form of their own. Names are looked for in what lies between.
static FORMS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xi)
          (?<kept>redacted:[0-9a-f]{8}:[0-9a-f]{16}|api-version=[\w.-]+|Microsoft\.[a-z]+/[a-z]+)
        | (?<id>/(subscriptions|providers)/[^\s"'?\#,;<>]+)
        | (?<email>[\w.+-]+@[\w-]+(\.[\w-]+)*)
        | (?<host>(?<scheme>[a-z]*://)[a-z0-9-]*[a-z][a-z0-9.-]*
            | \b([a-z0-9_-]+\.)+(com|net|org|io|dev|edu|gov|int|biz|info|app|cloud|corp|internal|local|lan|invalid|example|test|[a-z]{2})\b)
        | (?<guid>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})
        | (?<v4>\b[0-9]{1,3}(\.[0-9]{1,3}){3}\b)
        | (?<v6>\b[0-9a-f]{1,4}(:[0-9a-f]{0,4}){2,7})
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Words that say nothing about their owner, and that Azure, clients or the rules give meaning to.
const PUBLIC: &str = "app azmk8s azure azurecr blob chinacloudapi cloud cluster cn com core current default dev example fr hcp id \
    internal invalid io k8s kubernetes latest local localhost login management microsoft microsoftonline net org privatelink \
    sovcloud-api svc true false us usgovcloudapi vault windows aksmanagedautoupgradeschedule aksmanagednodeosupgradeschedule \
    clusteruser clusteradmin clustermonitoringuser";

/// Keys whose values are Azure's vocabulary, even where a name happens to be the same word.
const VOCABULARY: [&str; 13] = [
    "code",
    "kind",
    "location",
    "mode",
    "namespace",
    "osSKU",
    "osType",
    "provisioningState",
    "scaleSetPriority",
    "status",
    "tier",
    "type",
    "vmSize",
];

/// Keys whose values are names, though they stand in no id.
const NAMING: [&str; 8] = [
    "adminUsername",
    "computerName",
    "displayName",
    "dnsPrefix",
    "domainNameLabel",
    "fqdnSubdomain",
    "nodeResourceGroup",
    "resourceGroup",
];

#[derive(Clone, Copy)]
enum Token<'a> {
    Name(&'a str),
    Hex(&'a str),
    Address(Ipv4Addr),
    /// Anything else, in which known names may stand.
    Prose(&'a str),
}

/// The first pass.
#[derive(Default)]
pub struct Names {
    names: BTreeSet<String>,
    hex: BTreeSet<String>,
    addresses: BTreeSet<[u8; 4]>,
}

impl Names {
    pub fn collect(&mut self, entry: &Entry) {
        rewrite_entry(entry.clone(), &mut |token| {
            match token {
                Token::Name(name)
                    if !PUBLIC.split(' ').any(|word| word.eq_ignore_ascii_case(name)) =>
                {
                    _ = self.names.insert(name.to_ascii_lowercase())
                }
                Token::Hex(digits) => _ = self.hex.insert(digits.to_ascii_lowercase()),
                Token::Address(address) => _ = self.addresses.insert(address.octets()),
                Token::Name(_) | Token::Prose(_) => {}
            }
            String::new()
        });
    }

    pub fn into_anonymizer(mut self) -> Result<Anonymizer, aho_corasick::BuildError> {
        // The rules know the default address ranges, and these say nothing about anybody.
        let defaults = Profile::default_values();
        for address in
            defaults.filter_map(|value| value.split('/').next()?.parse::<Ipv4Addr>().ok())
        {
            self.addresses.remove(&address.octets());
        }
        self.addresses.retain(|address| !Ipv4Addr::from(*address).is_loopback());
        // In prose, a very short name or a bare number is more likely to be something else.
        let telling =
            self.names.iter().filter(|name| name.len() > 2 && name.contains(char::is_alphabetic));
        Ok(Anonymizer {
            finder: AhoCorasick::builder().ascii_case_insensitive(true).build(telling)?,
            names: stand_in::for_texts(&self.names, WORDS),
            hex: stand_in::for_texts(&self.hex, HEX),
            addresses: stand_in::for_addresses(&self.addresses),
        })
    }
}

/// The second pass.
pub struct Anonymizer {
    names: BTreeMap<String, String>,
    hex: BTreeMap<String, String>,
    addresses: BTreeMap<[u8; 4], [u8; 4]>,
    finder: AhoCorasick,
}

impl Anonymizer {
    pub fn anonymize(&self, entry: Entry) -> Entry {
        rewrite_entry(entry, &mut |token| match token {
            Token::Name(name) => in_same_case(name, &self.names),
            Token::Hex(digits) => in_same_case(digits, &self.hex),
            Token::Address(address) => self
                .addresses
                .get(&address.octets())
                .map_or(address, |new| (*new).into())
                .to_string(),
            Token::Prose(text) => self.in_prose(text),
        })
    }

    /// Swaps whole words only, the longest first: `MC_rg-1_aks-1_westeurope` has two names in it.
    fn in_prose(&self, text: &str) -> String {
        let is_word = |start: usize, end: usize| {
            !text[..start].ends_with(char::is_alphanumeric)
                && !text[end..].starts_with(char::is_alphanumeric)
        };
        let mut found: Vec<_> = self
            .finder
            .find_overlapping_iter(text)
            .filter(|name| is_word(name.start(), name.end()))
            .collect();
        found.sort_by_key(|name| (name.start(), std::cmp::Reverse(name.end())));
        let (mut swapped, mut done) = (String::new(), 0);
        for name in found {
            if name.start() >= done {
                swapped += &text[done..name.start()];
                swapped += &in_same_case(&text[name.range()], &self.names);
                done = name.end();
            }
        }
        swapped + &text[done..]
    }
}

fn in_same_case(original: &str, stand_ins: &BTreeMap<String, String>) -> String {
    let Some(stand_in) = stand_ins.get(&original.to_ascii_lowercase()) else {
        return original.to_owned();
    };
    original
        .chars()
        .zip(stand_in.chars())
        .map(|(old, new)| if old.is_ascii_uppercase() { new.to_ascii_uppercase() } else { new })
        .collect()
}

type Swap<'a> = &'a mut dyn FnMut(Token) -> String;

fn rewrite_entry(mut entry: Entry, swap: Swap) -> Entry {
    let ids = entry
        .writer
        .iter_mut()
        .flat_map(|writer| [&mut writer.appid, &mut writer.oid, &mut writer.tid])
        .flatten();
    for text in ids.chain([&mut entry.url]).chain(&mut entry.error) {
        *text = rewrite_text(text, swap);
    }
    for message in [&mut entry.request, &mut entry.response] {
        for (name, value) in &mut message.headers {
            // Tools are known by their User-Agent, which may look like anything.
            if !["user-agent", "content-type", "commandname"].contains(&name.as_str()) {
                *value = rewrite_text(value, swap);
            }
        }
        message.body = message
            .body
            .as_ref()
            .and_then(|body| Doc::from_value(&rewrite_json(body.node(), true, swap)));
    }
    let planned = entry.plan.iter_mut().flat_map(|plan| &mut plan.resources);
    planned.for_each(|resource| rewrite_planned(resource, swap));
    entry
}

fn rewrite_planned(resource: &mut Planned, swap: Swap) {
    (resource.file, resource.line) = (None, None);
    let kind = resource.object.as_ref().map(|object| object.kind.as_str());
    let is_public = |word: &str| {
        word == "module" || Some(word) == kind || word.starts_with(&format!("{}_", resource.tool))
    };
    for address in resource.clean_siblings.iter_mut().chain([&mut resource.address]) {
        let marks = ['.', '[', ']', '"', '/'];
        let parts = address.split_inclusive(marks).map(|part| match part.trim_end_matches(marks) {
            word if is_public(word) => part.to_owned(),
            word => rewrite_name(word, swap) + &part[word.len()..],
        });
        *address = parts.collect();
    }
    resource.id.iter_mut().for_each(|id| *id = rewrite_text(id, swap));
    let mut names = Vec::from_iter(resource.object.as_mut().map(|object| &mut object.name));
    for attribute in &mut resource.attributes {
        for value in [&mut attribute.before, &mut attribute.after] {
            *value = Doc::from_value(value)
                .map_or(Value::Null, |it| rewrite_json(it.node(), true, swap));
        }
        names.extend(&mut attribute.within);
        for step in &mut attribute.path.0 {
            match step {
                Step::Key(key) => *key = rewrite_key(key, swap),
                Step::Member(keys) => names.extend(keys.iter_mut().map(|(_, name)| name)),
                Step::Index(_) | Step::Any => {}
            }
        }
    }
    names.into_iter().for_each(|name| *name = rewrite_name(name, swap));
}

fn rewrite_key(key: &str, swap: Swap) -> String {
    if key.contains(['/', '.', '@', '-']) { rewrite_text(key, swap) } else { key.to_owned() }
}

/// `is_named` says that an object's `name` is one that somebody chose, unlike a SKU's.
fn rewrite_json(node: Node, is_named: bool, swap: Swap) -> Value {
    match node.kind() {
        Kind::Array => node.children().map(|member| rewrite_json(member, true, swap)).collect(),
        Kind::Object => {
            let field = |field: Node| {
                let key = rewrite_key(field.key(), swap);
                let value = match field.as_str() {
                    Some(name)
                        if NAMING.contains(&field.key()) || is_named && field.key() == "name" =>
                    {
                        rewrite_name(name, swap).into()
                    }
                    Some(word)
                        if VOCABULARY.contains(&field.key()) && !word.contains([' ', ':'])
                            || node.key() == "sku" =>
                    {
                        word.into()
                    }
                    _ => rewrite_json(field, false, swap),
                };
                (key, value)
            };
            node.children().map(field).collect()
        }
        Kind::String => rewrite_text(node.text(), swap).into(),
        _ => node.to_value(),
    }
}

fn rewrite_text(text: &str, swap: Swap) -> String {
    let (mut swapped, mut done) = (String::new(), 0);
    for form in FORMS.captures_iter(text) {
        swapped += &swap(Token::Prose(&text[done..form.get_match().start()]));
        swapped += &rewrite_form(&form, swap);
        done = form.get_match().end();
    }
    swapped + &swap(Token::Prose(&text[done..]))
}

fn rewrite_form(form: &Captures, swap: Swap) -> String {
    let (text, is) = (&form[0], |name| form.name(name).is_some());
    let (scheme, address) = text.split_at(form.name("scheme").map_or(0, |scheme| scheme.len()));
    if is("id") {
        rewrite_id(text, swap)
    } else if is("host") && !is_arm(address) || is("email") {
        let parts = address.split_inclusive(['.', '@']).map(|part| {
            let label = part.trim_end_matches(['.', '@']);
            rewrite_name(label, swap) + &part[label.len()..]
        });
        scheme.to_owned() + &parts.collect::<String>()
    } else if is("guid") || is("v6") && text.parse::<Ipv6Addr>().is_ok() {
        swap(Token::Hex(text))
    } else if let Some(address) = text.parse().ok().filter(|_| is("v4")) {
        swap(Token::Address(address))
    } else {
        text.to_owned()
    }
}

fn rewrite_name(name: &str, swap: Swap) -> String {
    match FORMS.captures(name).filter(|form| form[0].len() == name.len()) {
        Some(form) => rewrite_form(&form, swap),
        None if name.is_empty() || name.contains('/') => rewrite_text(name, swap),
        None => swap(Token::Name(name)),
    }
}

/// In an id, types and names take turns.
fn rewrite_id(text: &str, swap: Swap) -> String {
    let id = text.trim_end_matches(['.', ')', ':']);
    let (mut kind, is_operation) = (None, is_operation_type(&Url::split(id).resource_type()));
    let segments = id.split('/').map(|segment| match kind.take() {
        Some(kind)
            if ["providers", "locations"]
                .iter()
                .any(|public| public.eq_ignore_ascii_case(kind)) =>
        {
            segment.to_owned()
        }
        Some(_) if is_operation && segment.len() > 64 => segment.to_owned(),
        Some(_) => rewrite_name(&unescaped(segment), swap),
        None => {
            kind = Some(segment).filter(|segment| !segment.is_empty());
            segment.to_owned()
        }
    });
    segments.collect::<Vec<_>>().join("/") + &text[id.len()..]
}
