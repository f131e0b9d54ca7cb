//! The time axis: how much happened when, and where the changes are.

use askama::Template;
use jiff::Timestamp;

use super::address::Address;
use crate::audit::Tick;
use crate::record::Filter;
use crate::report::words::{moment, plural};

const BARS: i64 = 72;
/// In pixels.
const TALLEST: f64 = 34.0;

#[derive(Template)]
#[template(path = "axis.html")]
pub(super) struct Axis {
    bars: Vec<Bar>,
    /// Of each bar, in percent.
    width: f64,
    labels: [String; 3],
}

struct Bar {
    /// In percent.
    left: f64,
    height: u32,
    has_change: bool,
    title: String,
    /// To its own stretch of time.
    link: Option<String>,
}

impl Axis {
    pub fn new(ticks: &[Tick], filter: &Filter, here: Option<&Address>) -> Option<Self> {
        let seconds = || ticks.iter().map(|tick| tick.position.time.as_second());
        let first = seconds().min()?;
        let last = seconds().max()?;
        let start = filter.since.map_or(first, Timestamp::as_second);
        // With no end given, a moment's traffic is a narrow bar, and not one as wide as the page.
        let length = filter.until.map_or(start + BARS, Timestamp::as_second).max(last + 1) - start;
        let step = (length + BARS - 1) / BARS;
        let mut counts = vec![(0_u64, 0_u64); ((length + step - 1) / step) as usize];
        for tick in ticks {
            if let Some((all, changes)) =
                counts.get_mut(((tick.position.time.as_second() - start) / step) as usize)
            {
                *all += 1;
                *changes += u64::from(tick.is_change);
            }
        }
        let most = counts.iter().map(|(all, _)| *all).max()?;
        let width = 100.0 / counts.len() as f64;
        let time = |bar: f64| {
            Timestamp::from_second(start + (bar * step as f64) as i64).unwrap_or(Timestamp::MAX)
        };
        let bar = |(at, &(all, changes)): (usize, &(u64, u64))| {
            let since = time(at as f64);
            let until = time(at as f64 + 1.0);
            Bar {
                left: at as f64 * width,
                height: (TALLEST * all as f64 / most as f64).max(3.0) as u32,
                has_change: changes > 0,
                title: format!(
                    "From {}: {}, of {all} in all",
                    moment(since),
                    plural(changes, "change")
                ),
                link: here.map(|it| {
                    it.without(&["before"]).with("since", since).with("until", until).to_string()
                }),
            }
        };
        let bars = counts.iter().enumerate().filter(|(_, (all, _))| *all > 0).map(bar).collect();
        let labels = [0.0, 0.5, 1.0]
            .map(|share| time(share * counts.len() as f64).strftime("%F %T").to_string());
        Some(Self { bars, width, labels })
    }
}
