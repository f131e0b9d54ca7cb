//! Selects entries by resource, method, writer and time.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

use super::{Entry, Summary};
use crate::arm::operation::Operations;
use crate::arm::{ResourceQuery, Url};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub resource: Option<ResourceQuery>,
    pub method: Option<String>,
    pub writer: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Filter {
    /// A gap may hide any exchange, so only its time can rule it out.
    pub fn matches(&self, entry: &Summary) -> bool {
        self.spans(entry.time, entry.time) && (entry.gap.is_some() || self.matches_exchange(entry))
    }

    fn matches_exchange(&self, entry: &Summary) -> bool {
        let is_writer = |query: &String| entry.writer.as_ref().is_some_and(|w| w.matches(query));
        self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&entry.method))
            && self.writer.as_ref().is_none_or(is_writer)
            && self.resource.as_ref().is_none_or(|query| query.matches(Url::split(&entry.url).path))
    }

    /// Whether any moment from `first` to `last` is wanted.
    pub fn spans(&self, first: Timestamp, last: Timestamp) -> bool {
        self.since.is_none_or(|since| last >= since)
            && self.until.is_none_or(|until| first <= until)
    }

    /// A test for entries in log order that also lets through the polls of the writes that it
    /// chose. Their URLs need not name the resource.
    pub fn with_polls(self) -> impl FnMut(&Entry) -> bool {
        let mut polls = Operations::default();
        move |entry| {
            if self.resource.is_none() && self.method.is_none() && self.writer.is_none() {
                return self.spans(entry.time, entry.time);
            }
            let chosen = self.matches(&entry.into());
            if chosen && self.resource.is_some() && self.method.is_none() {
                entry.polls().for_each(|poll| polls.follow(poll, ()));
            }
            chosen || polls.find(entry.url()).is_some()
        }
    }
}

/// Reads a time, a date or a time without a zone (both in UTC), or an age such as `2h`.
pub fn parse_time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let utc = |civil: civil::DateTime| {
        civil.to_zoned_datetime(TimeZone::UTC).ok().map(|at| at.timestamp())
    };
    let ago = |age: Span| {
        Some(now.to_zoned_datetime(TimeZone::UTC).checked_sub(age.abs()).ok()?.timestamp())
    };
    text.parse()
        .ok()
        .or_else(|| utc(text.parse().ok()?))
        .or_else(|| ago(text.parse().ok()?))
        .ok_or_else(|| {
            "expected an age such as 30m or 2d, or a time such as 2026-01-31T09:00:00Z".into()
        })
}

#[cfg(test)]
mod tests {
    use super::parse_time;

    #[test]
    fn times_dates_and_ages_are_understood() {
        let at =
            |text| parse_time(text, "2026-03-10T12:00:00Z".parse().unwrap()).map(|t| t.to_string());
        assert_eq!(at("90m").unwrap(), "2026-03-10T10:30:00Z");
        assert_eq!(at("2d").unwrap(), "2026-03-08T12:00:00Z");
        assert_eq!(at("2026-01-02").unwrap(), "2026-01-02T00:00:00Z");
        assert_eq!(at("2026-01-02T03:00:00+01:00").unwrap(), "2026-01-02T02:00:00Z");
        assert!(at("yesterday").is_err());
    }
}
