//! A URL split into its parts, with nothing normalised: `//metadata/endpoints` stays as it is.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::ResourceId;

/// A segment of a path as ARM reads it: Python escapes `(` in a name, and Go does not. A name that
/// would then read as more than a name stays escaped.
pub fn unescaped(segment: &str) -> Cow<'_, str> {
    if !segment.contains('%') {
        return segment.into();
    }
    let plain = percent_decode_str(segment).decode_utf8().ok();
    plain.filter(|plain| !plain.contains(['/', '%', '?'])).unwrap_or(segment.into())
}

#[derive(Clone, Copy, Debug)]
pub struct Url<'a> {
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Url<'a> {
    pub fn split(url: &'a str) -> Self {
        let (rest, query) = url.split_once('?').unwrap_or((url, ""));
        let absolute = rest.strip_prefix("https://").or_else(|| rest.strip_prefix("http://"));
        let (authority, path) = match absolute {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let host = authority.rsplit('@').next().and_then(|host| host.split(':').next());
        Self { host: host.unwrap_or_default(), path, query }
    }

    pub fn segments(self) -> impl DoubleEndedIterator<Item = &'a str> {
        self.path.split('/').filter(|segment| !segment.is_empty())
    }

    /// The path as ARM compares it. Polls are joined by this, as their queries are signatures.
    pub fn key(self) -> String {
        let mut key = String::with_capacity(self.path.len());
        for segment in self.segments() {
            key.extend(["/", &unescaped(segment)]);
        }
        key.make_ascii_lowercase();
        key
    }

    pub fn parameters(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = self.query.split('&').filter(|pair| !pair.is_empty());
        pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
    }

    pub fn api_version(self) -> &'a str {
        self.parameters().find(|(name, _)| *name == "api-version").map_or("", |(_, value)| value)
    }

    /// The resource that the path names, if it names exactly one.
    pub fn resource(self) -> Option<ResourceId> {
        ResourceId::parse(self.path)
    }

    /// The resource that the path names, or whose collection or action it names.
    pub fn owner(self) -> Option<ResourceId> {
        ResourceId::parse_start(self.path).map(|(id, _)| id)
    }

    /// The type of what the path is about, in lower case: `microsoft.x/parents/children`.
    pub fn resource_type(self) -> String {
        ResourceId::type_of(self.path)
    }

    /// A short form for lists.
    pub fn label(self) -> String {
        let Some((id, rest)) =
            ResourceId::parse_start(self.path).filter(|(id, _)| id.group().is_some())
        else {
            let segments: Vec<_> = self.segments().collect();
            return segments[segments.len().saturating_sub(2)..].join("/");
        };
        std::iter::once(id.label().as_str()).chain(rest).collect::<Vec<_>>().join("/")
    }
}
