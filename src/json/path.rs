//! Keyed paths, such as `properties.agentPoolProfiles[name=system].count`.
//!
//! A path with `*` in it is a pattern. Matching and lookup ignore letter case, as ARM does.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Kind, Node};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Key(String),
    /// The array member whose fields have these values.
    Member(Vec<(String, String)>),
    /// An array member that has no name.
    Index(usize),
    /// Any one key or member.
    Any,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a path such as properties.agentPoolProfiles[*].count or tags[\"a.b\"]")]
pub struct BadPath(String);

impl Step {
    pub fn key(key: &str) -> Self {
        Self::Key(key.to_owned())
    }

    pub fn named(name: &str) -> Self {
        Self::Member(vec![("name".to_owned(), name.to_owned())])
    }

    pub fn as_key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            _ => None,
        }
    }

    fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Key(a), Self::Key(b)) => a.eq_ignore_ascii_case(b),
            (Self::Member(a), Self::Member(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.1.eq_ignore_ascii_case(&b.1))
            }
            (a, b) => a == b,
        }
    }

    fn follow<'a>(&self, node: Node<'a>) -> Option<Node<'a>> {
        match self {
            Self::Key(key) => node.get(key),
            _ if node.kind() != Kind::Array => None,
            Self::Member(keys) => node.member(keys),
            Self::Index(index) => node.nth(*index),
            Self::Any => None,
        }
    }
}

impl Path {
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn child(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn join(&self, rest: &Self) -> Self {
        Self([self.0.as_slice(), &rest.0].concat())
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    /// Its first `steps` steps.
    pub fn head(&self, steps: usize) -> Self {
        Self(self.0.iter().take(steps).cloned().collect())
    }

    /// The part of this path below `base`, which must cover it.
    pub fn below(&self, base: &Self) -> Self {
        Self(self.0.get(base.0.len()..).unwrap_or_default().to_vec())
    }

    pub fn last_key(&self) -> Option<&str> {
        self.0.last()?.as_key()
    }

    /// Whether `other` is this path or lies under it.
    pub fn covers(&self, other: &Self) -> bool {
        #[cfg(test)]
        super::work::step();
        // Paths mostly share their start, so compare from the end.
        self.0.len() <= other.0.len()
            && self.0.iter().zip(&other.0).rev().all(|(a, b)| a.matches(b))
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.covers(other)
    }

    /// Whether this covers `other` from any of its steps on, so that users may write just `maxSurge`.
    pub fn occurs_in(&self, other: &Self) -> bool {
        (0..other.0.len()).any(|start| self.covers(&Self(other.0[start..].to_vec())))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.covers(other) || other.covers(self)
    }

    pub fn find<'a>(&self, root: Node<'a>) -> Option<Node<'a>> {
        self.0.iter().try_fold(root, |node, step| step.follow(node))
    }
}

fn is_plain_in_key(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '$' | '@')
}

fn is_plain_in_value(c: char) -> bool {
    is_plain_in_key(c) || matches!(c, '.' | '/' | ':')
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if !key.is_empty() && key.chars().all(is_plain_in_key) => {
                    write!(f, "{}{key}", if position == 0 { "" } else { "." })?;
                }
                Step::Key(key) => write!(f, "[{}]", quoted(key))?,
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Any => f.write_str("[*]")?,
                Step::Member(keys) => {
                    let shown = keys.iter().map(|(key, value)| {
                        let plain = !value.is_empty() && value.chars().all(is_plain_in_value);
                        format!("{key}={}", if plain { value.clone() } else { quoted(value) })
                    });
                    write!(f, "[{}]", shown.collect::<Vec<_>>().join(","))?;
                }
            }
        }
        Ok(())
    }
}

impl FromStr for Path {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<Self, BadPath> {
        let mut rest = text;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step = take_step(&mut rest, steps.is_empty());
            steps.push(step.ok_or_else(|| BadPath(text.to_owned()))?);
        }
        Ok(Self(steps))
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}

fn take_step(rest: &mut &str, first: bool) -> Option<Step> {
    if !take(rest, '[') {
        if !first && !take(rest, '.') {
            return None;
        }
        return if take(rest, '*') {
            Some(Step::Any)
        } else {
            take_plain(rest, is_plain_in_key).map(Step::Key)
        };
    }
    let step = if take(rest, '*') {
        Step::Any
    } else if rest.starts_with('"') {
        Step::Key(take_quoted(rest)?)
    } else if rest.starts_with(|c: char| c.is_ascii_digit()) {
        Step::Index(take_plain(rest, |c| c.is_ascii_digit())?.parse().ok()?)
    } else {
        let mut keys = Vec::new();
        while keys.is_empty() || take(rest, ',') {
            let key = take_plain(rest, is_plain_in_key).filter(|_| take(rest, '='))?;
            keys.push((key, take_plain(rest, is_plain_in_value).or_else(|| take_quoted(rest))?));
        }
        Step::Member(keys)
    };
    take(rest, ']').then_some(step)
}

fn take(rest: &mut &str, wanted: char) -> bool {
    rest.strip_prefix(wanted).map(|after| *rest = after).is_some()
}

fn take_plain(rest: &mut &str, plain: fn(char) -> bool) -> Option<String> {
    let (taken, after) = rest.split_at(rest.find(|c| !plain(c)).unwrap_or(rest.len()));
    *rest = after;
    (!taken.is_empty()).then(|| taken.to_owned())
}

fn take_quoted(rest: &mut &str) -> Option<String> {
    let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
    let text = strings.next()?.ok()?;
    *rest = &rest[strings.byte_offset()..];
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::random;

    #[test]
    fn patterns_cover_what_lies_under_them_in_any_case() {
        let path = |text: &str| text.parse::<Path>().unwrap();
        let surge = path("properties.agentPoolProfiles[name=system].upgradeSettings.maxSurge");
        assert!(path("properties.AGENTpoolProfiles[*].upgradeSettings").covers(&surge));
        assert!(path("properties.*[name=System]").covers(&surge));
        assert!(!path("properties.agentPoolProfiles[name=apps]").covers(&surge));
        assert_eq!(path(r#"tags["a.b"]"#).0, [Step::key("tags"), Step::key("a.b")]);
        assert!("tags..a".parse::<Path>().is_err());
    }

    #[test]
    fn whatever_parses_is_printed_so_that_it_parses_the_same() {
        let pieces =
            ["a", "é", ".", "[", "]", "=", ",", "*", "\"", "\\", "7", "[k=v]", "[\"x.y\"]"];
        let mut parsed = 0;
        for seed in 0..20_000 {
            let text = random::text(&mut fastrand::Rng::with_seed(seed), &pieces, 7);
            if let Ok(path) = text.parse::<Path>() {
                assert_eq!(path.to_string().parse::<Path>().unwrap(), path, "{text}");
                parsed += 1;
            }
        }
        assert!(parsed > 1000);
    }
}
