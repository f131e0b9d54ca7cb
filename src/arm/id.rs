//! ARM resource ids, and the looser way in which users name a resource.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use super::unescaped;

/// The id of one resource. It keeps its spelling, and compares without regard to case.
#[derive(Clone, Debug)]
pub struct ResourceId(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    text: String,
    key: String,
    resource_type: String,
}

/// How far a path is an id: the segments that belong to it, and the type that they come to.
fn scan<'a>(segments: &[&'a str]) -> (usize, Vec<&'a str>) {
    let mut end = 0;
    let mut at = 0;
    let mut types = Vec::new();
    let mut namespace = None;
    while let [kind, name, ..] = segments[at..] {
        at += 2;
        if kind.eq_ignore_ascii_case("providers") {
            namespace = Some(name);
            continue;
        }
        if let Some(namespace) = namespace.take() {
            types = vec![namespace, kind];
        } else if end == 2 || end == 0 && kind.eq_ignore_ascii_case("subscriptions") {
            types = vec!["Microsoft.Resources", kind];
        } else if end == 0 {
            break;
        } else {
            types.push(kind);
        }
        end = at;
    }
    (end, types)
}

fn split(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !segment.is_empty()).collect()
}

fn comparable(path: &str) -> String {
    let segments: Vec<_> = split(path).into_iter().map(unescaped).collect();
    segments.join("/").to_ascii_lowercase()
}

impl ResourceId {
    pub fn parse(path: &str) -> Option<Self> {
        Self::parse_start(path).filter(|(_, rest)| rest.is_empty()).map(|(id, _)| id)
    }

    /// The longest id that `path` starts with, and the segments after it.
    pub(super) fn parse_start(path: &str) -> Option<(Self, Vec<&str>)> {
        let mut segments = split(path);
        let (end, types) = scan(&segments);
        let rest = segments.split_off(end);
        let mut text = String::with_capacity(path.len() + 1);
        for segment in &segments {
            text.extend(["/", &unescaped(segment)]);
        }
        let key = text.to_ascii_lowercase();
        let resource_type = types.join("/").to_ascii_lowercase();
        (end > 0).then(|| (Self(Arc::new(Parts { text, key, resource_type })), rest))
    }

    /// The type of the resource, collection or action that `path` names, in lower case.
    pub(super) fn type_of(path: &str) -> String {
        let mut segments = split(path);
        segments.push("-");
        scan(&segments).1.join("/").to_ascii_lowercase()
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The id in lower case.
    pub fn key(&self) -> &str {
        #[cfg(test)]
        crate::json::work::step();
        &self.0.key
    }

    /// In lower case, such as `microsoft.containerservice/managedclusters/agentpools`.
    pub fn resource_type(&self) -> &str {
        &self.0.resource_type
    }

    /// The type as the id spells it.
    pub fn spelt_type(&self) -> String {
        scan(&split(&self.0.text)).1.join("/")
    }

    pub fn name(&self) -> &str {
        self.0.text.rsplit('/').next().unwrap_or_default()
    }

    /// The last type segment, as spelt: `agentPools`.
    pub fn collection(&self) -> &str {
        self.0.text.rsplit('/').nth(1).unwrap_or_default()
    }

    pub fn subscription(&self) -> Option<&str> {
        self.0.text.split('/').nth(2).filter(|_| self.0.key.starts_with("/subscriptions/"))
    }

    pub fn group(&self) -> Option<&str> {
        let named = self.0.key.split('/').nth(3) == Some("resourcegroups");
        self.0.text.split('/').nth(4).filter(|_| named)
    }

    pub fn group_id(&self) -> Option<Self> {
        Self::parse(&format!(
            "/subscriptions/{}/resourceGroups/{}",
            self.subscription()?,
            self.group()?
        ))
    }

    /// The resource that this one is a child of. An extension resource has none.
    pub fn parent(&self) -> Option<Self> {
        if self.0.resource_type.matches('/').count() < 2 {
            return None;
        }
        Self::parse(self.0.text.rsplitn(3, '/').nth(2)?)
    }

    /// The key without its last name. Resources that share it are of one type, in one place.
    pub fn collection_key(&self) -> &str {
        self.key().rsplit_once('/').map_or("", |(start, _)| start)
    }

    /// The key of the top-level resource that this one is, or lies under.
    pub fn family_key(&self) -> &str {
        let depth = self.0.resource_type.matches('/').count().saturating_sub(1);
        self.key().rsplitn(2 * depth + 1, '/').last().unwrap_or_default()
    }

    /// The resource that this one is, is a child of, or extends. What lies in a group is not part of it.
    pub fn outermost(&self) -> Self {
        let own = self.tagged().unwrap_or_else(|| self.clone());
        let segments = split(own.as_str());
        let kinds =
            segments.iter().step_by(2).position(|kind| kind.eq_ignore_ascii_case("providers"));
        let start =
            kinds.and_then(|at| segments.get(..2 * at + 4)).filter(|it| it.len() < segments.len());
        start.and_then(|start| Self::parse(&start.join("/"))).unwrap_or(own)
    }

    /// Whether it is a subscription or a group.
    pub fn is_container(&self) -> bool {
        !self.key().contains("/providers/")
    }

    /// The resource whose tags this is, if this is an id of the Tags API.
    pub fn tagged(&self) -> Option<Self> {
        let own = self.key().strip_suffix("/providers/microsoft.resources/tags/default")?;
        Self::parse(&self.0.text[..own.len()])
    }

    /// Whether `other` lies under this resource.
    pub fn contains(&self, other: &Self) -> bool {
        other.key().strip_prefix(self.key()).is_some_and(|rest| rest.starts_with('/'))
    }

    /// The names that a user chose, the subscription aside.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let chosen = |kind: &str| {
            !["providers", "subscriptions"].iter().any(|k| kind.eq_ignore_ascii_case(k))
        };
        let kinds = self.0.text.split('/').skip(1);
        let names = self.0.text.split('/').skip(2);
        kinds.zip(names).step_by(2).filter(move |(kind, _)| chosen(kind)).map(|(_, name)| name)
    }

    /// A short form: `rg-1/aks-1/system`.
    pub fn label(&self) -> String {
        let names: Vec<_> = self.names().collect();
        if names.is_empty() { self.name().to_owned() } else { names.join("/") }
    }
}

impl PartialEq for ResourceId {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for ResourceId {}

impl Ord for ResourceId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(other.key())
    }
}

impl PartialOrd for ResourceId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// An ordered collection of ids can be searched by key.
impl Borrow<str> for ResourceId {
    fn borrow(&self) -> &str {
        self.key()
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A name, a part of an id, or a full id, in any letter case.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(from = "String")]
pub struct ResourceQuery {
    given: String,
    comparable: String,
}

impl From<String> for ResourceQuery {
    fn from(text: String) -> Self {
        Self { comparable: comparable(text.trim()), given: text.trim().to_owned() }
    }
}

impl ResourceQuery {
    pub fn as_given(&self) -> &str {
        &self.given
    }

    fn is_whole_id(&self) -> bool {
        self.comparable.starts_with("subscriptions/")
            && self.comparable.matches('/').count() % 2 == 1
    }

    /// In lower case, if it is a full id.
    pub fn whole_id(&self) -> Option<String> {
        self.is_whole_id().then(|| format!("/{}", self.comparable))
    }

    /// Every id that it matches has this in its key.
    pub fn last_segment(&self) -> &str {
        self.comparable.rsplit('/').next().unwrap_or_default()
    }

    /// A match never splits a word or a number, so `aks-1` does not find `aks-10`. A full id
    /// finds that resource and what lies under it.
    pub fn matches(&self, path: &str) -> bool {
        let path = comparable(path);
        if self.is_whole_id() {
            return path
                .strip_prefix(&self.comparable)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        }
        let splits = |a: Option<char>, b: Option<char>| {
            a.zip(b).is_some_and(|(a, b)| a.is_alphanumeric() && b.is_alphanumeric())
        };
        let found_in = |text: &str| {
            text.match_indices(&self.comparable).any(|(at, found)| {
                !splits(text[..at].chars().last(), found.chars().next())
                    && !splits(found.chars().last(), text[at + found.len()..].chars().next())
            })
        };
        found_in(&path)
            || self.comparable.contains('/')
                && ResourceId::parse_start(&path).is_some_and(|(id, _)| found_in(&id.label()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::random;

    const AKS: &str = "/subscriptions/s/resourceGroups/rg-1/providers/Microsoft.ContainerService/managedClusters/aks-1";

    #[test]
    fn children_have_a_parent_and_extensions_do_not() {
        let pool = ResourceId::parse(&format!("/{AKS}/agentPools/system/")).unwrap();
        assert_eq!(pool.resource_type(), "microsoft.containerservice/managedclusters/agentpools");
        assert_eq!(pool.parent(), ResourceId::parse(&AKS.to_uppercase()));
        assert_eq!(pool.label(), "rg-1/aks-1/system");
        let lock = ResourceId::parse(&format!("{AKS}/providers/Microsoft.Authorization/locks/l"));
        assert_eq!(lock.as_ref().unwrap().resource_type(), "microsoft.authorization/locks");
        assert_eq!(lock.unwrap().parent(), None);
    }

    #[test]
    fn an_escaped_name_is_the_same_name() {
        let group = |name| ResourceId::parse(&format!("/subscriptions/s/resourceGroups/{name}"));
        assert_eq!(group("rg%28eu%29"), group("rg(eu)"));
        assert_eq!(group("a%2Fb").unwrap().name(), "a%2Fb");
        assert!(ResourceQuery::from("rg(eu)".to_owned()).matches("/resourceGroups/rg%28eu%29"));
    }

    #[test]
    fn collections_and_actions_are_not_resources() {
        for path in [
            &format!("{AKS}/start"),
            "/subscriptions/s/providers/Microsoft.X",
            "/metadata/endpoints",
        ] {
            assert_eq!(ResourceId::parse(path), None, "{path}");
        }
        assert_eq!(ResourceId::type_of("/subscriptions/s/providers/A.B/things"), "a.b/things");
    }

    #[test]
    fn users_may_name_a_resource_in_many_ways() {
        let finds = |query: &str, path: &str| ResourceQuery::from(query.to_owned()).matches(path);
        for query in ["AKS-1", "rg-1", "rg-1/aks-1", "managedclusters/aks-1", &AKS.to_uppercase()] {
            assert!(finds(query, AKS), "{query}");
        }
        assert!(!finds("aks-1", &format!("{AKS}0")));
        assert!(!finds(AKS, &format!("{AKS}-dr")));
    }

    #[test]
    fn any_id_parses_again_as_itself() {
        let pieces =
            ["/", "/", "/subscriptions/", "/providers/", "/resourceGroups/", "a", "É", "/b/"];
        let mut parsed = 0;
        for seed in 0..20_000 {
            let text = random::text(&mut fastrand::Rng::with_seed(seed), &pieces, 12);
            ResourceQuery::from(text.clone()).matches(AKS);
            if let Some(id) = ResourceId::parse(&text) {
                assert_eq!(ResourceId::parse(id.as_str()).as_ref(), Some(&id), "{text}");
                assert!(id.parent().is_none_or(|parent| parent.contains(&id)), "{text}");
                assert!(!id.label().is_empty());
                parsed += 1;
            }
        }
        assert!(parsed > 500);
    }
}
