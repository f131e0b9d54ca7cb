//! The filters, which are the same as flags and as parameters of the API and the page.

use std::fmt;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use serde::{Deserialize, Deserializer, de};

use super::{Entry, Summary, WithPolls, run};
use crate::arm::{ResourceQuery, Url, Writer};

const METHODS: [&str; 7] = ["GET", "PUT", "PATCH", "DELETE", "POST", "HEAD", "OPTIONS"];

#[derive(Clone, Debug, Default, clap::Args, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Filter {
    /// Only this resource: a name, a part of an id, a full id, or its address in a plan
    #[arg(long)]
    #[param(value_type = Option<String>)]
    pub resource: Option<ResourceQuery>,
    /// Only from this time on, or for this long: 2026-01-31T09:00:00Z, 2026-01-31, yesterday, 2h
    #[arg(long, value_parser = time, value_name = "TIME")]
    #[serde(deserialize_with = "time_parameter")]
    #[param(value_type = Option<String>)]
    pub since: Option<Timestamp>,
    /// Only up to this time, or until this long ago
    #[arg(long, value_parser = time, value_name = "TIME")]
    #[serde(deserialize_with = "time_parameter")]
    #[param(value_type = Option<String>)]
    pub until: Option<Timestamp>,
    /// Only this writer: a tool, a principal's name or the start of its id, or `unknown`
    #[arg(long)]
    pub writer: Option<String>,
    /// Only this HTTP method
    #[arg(long, value_parser = method)]
    #[serde(deserialize_with = "method_parameter")]
    pub method: Option<String>,
    /// Only this run: its label, or the start of its id
    #[arg(long)]
    pub run: Option<String>,
}

impl Filter {
    /// The names of its parameters.
    pub const NAMES: [&str; 6] = ["resource", "since", "until", "writer", "method", "run"];

    /// A gap may hide any exchange, so only its time can rule it out.
    pub fn matches(&self, entry: &Summary) -> bool {
        self.spans(entry.time, entry.time) && (entry.gap.is_some() || self.matches_exchange(entry))
    }

    fn matches_exchange(&self, entry: &Summary) -> bool {
        self.has_method(&entry.method)
            && self.has_writer(entry.writer.as_ref())
            && self.has_run(entry.run.as_deref(), entry.label.as_deref())
            && self.has_resource(Url::split(&entry.url).path)
    }

    /// `resource`, if it looks like a Terraform address.
    pub fn address(&self) -> Option<&str> {
        let text = self.resource.as_ref()?.as_given();
        let is_type =
            |step: &str| step.starts_with("az") && step.contains('_') && !step.contains('/');
        text.split('.').rev().skip(1).any(is_type).then_some(text)
    }

    pub fn has_resource(&self, path: &str) -> bool {
        self.resource.as_ref().is_none_or(|query| query.matches(path))
    }

    pub fn has_method(&self, method: &str) -> bool {
        self.method.as_ref().is_none_or(|wanted| wanted == method)
    }

    pub fn has_writer(&self, writer: Option<&Writer>) -> bool {
        self.writer.as_ref().is_none_or(|query| match writer {
            Some(writer) => writer.matches(query),
            None => query.eq_ignore_ascii_case("unknown"),
        })
    }

    pub fn has_run(&self, id: Option<&str>, label: Option<&str>) -> bool {
        self.run.as_ref().is_none_or(|query| id.is_some_and(|id| run::is_called(query, id, label)))
    }

    /// Whether it asks for more than a stretch of time.
    pub fn has_more_than_times(&self) -> bool {
        self.resource.is_some()
            || self.writer.is_some()
            || self.method.is_some()
            || self.run.is_some()
    }

    pub fn is_set(&self) -> bool {
        self.has_more_than_times() || self.since.is_some() || self.until.is_some()
    }

    /// Just its stretch of time.
    pub fn times(&self) -> Self {
        Self { since: self.since, until: self.until, ..Self::default() }
    }

    /// Whether any moment from `first` to `last` is wanted.
    pub fn spans(&self, first: Timestamp, last: Timestamp) -> bool {
        self.since.is_none_or(|since| last >= since)
            && self.until.is_none_or(|until| first <= until)
    }

    /// Takes entries in log order. With a resource, it also picks the polls of that resource's writes.
    pub fn picks(&self, entry: &Entry, polls: &mut WithPolls) -> bool {
        if !self.has_more_than_times() {
            return self.spans(entry.time, entry.time);
        }
        let is_chosen = self.matches(&entry.into());
        let wants_polls = self.resource.is_some() && self.method.is_none();
        polls.includes(entry, is_chosen && wants_polls) || is_chosen
    }
}

/// As options of a command.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |time: Option<Timestamp>| time.map(|time| format!("{time:.0}"));
        let values = [
            self.resource.as_ref().map(|query| query.as_given().to_owned()),
            time(self.since),
            time(self.until),
            self.writer.clone(),
            self.method.clone(),
            self.run.clone(),
        ];
        let given = Self::NAMES.iter().zip(values);
        let given: Vec<_> =
            given.filter_map(|(name, value)| Some(format!("--{name} {}", value?))).collect();
        f.write_str(&given.join(" "))
    }
}

fn method(text: &str) -> Result<String, String> {
    let known = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(text));
    known.map(str::to_owned).ok_or_else(|| format!("expected one of {}", METHODS.join(", ")))
}

fn time(text: &str) -> Result<Timestamp, String> {
    parse_time(text, Timestamp::now())
}

fn method_parameter<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    method(&String::deserialize(input)?).map(Some).map_err(de::Error::custom)
}

fn time_parameter<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    time(&String::deserialize(input)?).map(Some).map_err(de::Error::custom)
}

/// Reads a time, a date or a time without a zone (both in UTC), `today`, `yesterday`, or an age such as `2h`.
fn parse_time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let utc = |civil: civil::DateTime| {
        civil.to_zoned_datetime(TimeZone::UTC).ok().map(|at| at.timestamp())
    };
    let ago = |age: Span| {
        Some(now.to_zoned_datetime(TimeZone::UTC).checked_sub(age.abs()).ok()?.timestamp())
    };
    let today = now.to_zoned_datetime(TimeZone::UTC).date();
    let day = match text {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        _ => None,
    };
    day.and_then(|day| utc(day.into()))
        .or_else(|| text.parse().ok())
        .or_else(|| utc(text.parse().ok()?))
        .or_else(|| ago(text.parse().ok()?))
        .ok_or_else(|| {
            "expected an age such as 30m or 2d, today, yesterday, a date, or a time such as 2026-01-31T09:00:00Z".into()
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
        assert_eq!(at("2026-01-02 03:00").unwrap(), "2026-01-02T03:00:00Z");
        assert_eq!(at("yesterday").unwrap(), "2026-03-09T00:00:00Z");
        assert!(at("soon").is_err());
    }
}
