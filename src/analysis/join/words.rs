//! Compares an attribute's name with a field's, word by word: `idle_timeout_in_minutes` is
//! `idleTimeoutInMinutes`, and `subnet_id` is `subnet.id`.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use lru::LruCache;

use crate::json::Step;
use crate::words::WORDS;

const MOST_REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

thread_local! {
    /// Resources of one type have the same fields.
    static NAMES: RefCell<LruCache<Vec<Step>, Rc<Name>>> = RefCell::new(LruCache::sparse(MOST_REMEMBERED));
}

pub(super) struct Name {
    /// The words of the last step that has any, and of those before it.
    own: Vec<String>,
    around: Vec<String>,
    pub is_negated: bool,
}

/// How far two names agree. Each is a share, from 0 to 1.
pub(super) struct Agreement {
    /// Of the attribute's own words, those in the field's path.
    pub found: f32,
    /// Of the field's own words, those in the attribute's path.
    pub explained: f32,
    /// Of the words of the attribute's blocks, those in the field's path.
    pub context: f32,
    /// How many words of the field's path are left over.
    pub stray: usize,
}

fn split(name: &str) -> Vec<String> {
    let letters = Vec::from_iter(name.chars());
    let mut words = vec![String::new()];
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(|it| it.is_lowercase());
        // The `R` of `IPRanges` starts a word, and the `P` of `IPs` does not.
        let ends_initials = is_lower(at + 1) && (letters[at + 1] != 's' || is_lower(at + 2));
        let starts_word = letter.is_uppercase() && at > 0 && (is_lower(at - 1) || ends_initials);
        if starts_word || !letter.is_alphanumeric() {
            words.push(String::new());
        }
        let word = words.last_mut().filter(|_| letter.is_alphanumeric());
        if let Some(word) = word {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn singular(word: String) -> String {
    match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None if word.ends_with("sses") || word.ends_with("xes") => {
            word[..word.len() - 2].to_owned()
        }
        None if word.len() > 2 && !word.ends_with("ss") => word.trim_end_matches('s').to_owned(),
        None => word,
    }
}

impl Name {
    pub fn of(path: &[Step]) -> Rc<Self> {
        NAMES.with_borrow_mut(|names| {
            Rc::clone(names.get_or_insert_ref(path, || Self::new(path).into()))
        })
    }

    fn new(path: &[Step]) -> Self {
        let mut steps: Vec<_> = path.iter().filter_map(Step::as_key).map(split).collect();
        // A map may be stored as a list of names and values.
        if let [.., Step::Member(keys), Step::Key(last)] = path
            && last == "value"
        {
            steps.push(split(&keys[0].1));
        }
        let is_negated =
            steps.last().is_some_and(|it| it.iter().any(|it| WORDS.fields.negations.has(it)));
        let telling = |words: Vec<String>| -> Vec<_> {
            let words = words.into_iter().map(singular);
            words
                .filter(|word| !WORDS.fields.noise.has(word) && !WORDS.fields.negations.has(word))
                .collect()
        };
        let mut steps: Vec<_> =
            steps.into_iter().map(telling).filter(|it| !it.is_empty()).collect();
        Self { own: steps.pop().unwrap_or_default(), around: steps.concat(), is_negated }
    }

    fn all(&self) -> impl Iterator<Item = &String> + Clone {
        self.around.iter().chain(&self.own)
    }

    /// One side may run words together, as in `autoscaler`.
    fn has(&self, word: &str) -> bool {
        let joined = self.all().zip(self.all().skip(1));
        let is_half = |own: &str| word.len() > 3 && (own.starts_with(word) || own.ends_with(word));
        self.all().any(|own| own == word || is_half(own) && own.len() > word.len() + 3)
            || joined.into_iter().any(|(a, b)| word.strip_prefix(a.as_str()) == Some(b))
    }

    pub fn agreement(&self, field: &Self) -> Agreement {
        let share = |words: &[String], other: &Self| {
            words.iter().filter(|word| other.has(word)).count() as f32 / words.len().max(1) as f32
        };
        Agreement {
            found: share(&self.own, field),
            explained: share(&field.own, self),
            context: share(&self.around, field),
            stray: field.all().filter(|word| !self.has(word)).count(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Name;

    fn agree(attribute: &str, field: &str) -> bool {
        let [attribute, field] =
            [attribute, field].map(|it| Name::of(&it.parse::<crate::json::Path>().unwrap().0));
        let agreement = attribute.agreement(&field);
        (agreement.found, agreement.explained) == (1.0, 1.0)
    }

    #[test]
    fn names_agree_whatever_their_case_number_and_nesting() {
        assert!(agree("authorized_ip_ranges", "properties.authorizedIPRanges"));
        assert!(agree("outbound_ip_ids", "properties.outboundIPs"));
        assert!(agree("subnet_id", "properties.subnet.id"));
        assert!(agree("sku_tier", "sku.tier"));
        assert!(agree("workload_autoscaler_profile", "properties.workloadAutoScalerProfile"));
        assert!(agree("address_prefix", "properties.addressPrefixes"));
        assert!(agree("app_settings.LOG_LEVEL", "properties.appSettings[name=LOG_LEVEL].value"));
        assert!(!agree("source_port_range", "properties.destinationPortRange"));
        assert!(!agree("max_count", "properties.count"));
    }
}
