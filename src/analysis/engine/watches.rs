//! The instances of the rules that follow one resource, and the findings that they are done with.

use std::sync::Arc;

use super::background::covers;
use crate::analysis::fields::Fields;
use crate::analysis::finding::{Ending, Finding, RuleName, Severity};
use crate::analysis::rules::{Company, Context, Focus, Grain, Rule};
use crate::analysis::timeline::{Effect, Event, Mount, ResourcePlan, State, Timeline};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::ResourceId;
use crate::json::Path;

const MOST_FIELDS: usize = 128;
/// Enough for a few writers on each of a cluster's hundred pools.
const MOST_WATCHES: usize = 2048;
/// How many findings that are over are kept, and how many of them may be notes.
const MOST_PAST: usize = 64;
const MOST_PAST_NOTES: usize = 4;
/// Once they weigh this much, further ones lose their long values. One may have two of the largest.
const ROOM_FOR_PAST: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub timeline: &'a Timeline,
    pub fields: &'a Fields,
    pub company: &'a Company,
}

#[derive(Clone, Default)]
pub(super) struct Watches {
    /// Oldest first.
    watches: Vec<Watch>,
    past: Vec<Arc<Finding>>,
}

#[derive(Clone)]
pub(super) struct Watch {
    name: RuleName,
    focus: Focus,
    rule: Box<dyn Rule>,
    /// Its target was deleted, and has not been written to since.
    is_deleted: bool,
}

impl<'a> Surroundings<'a> {
    pub fn of(self, focus: &'a Focus) -> Context<'a> {
        let Self { timeline, fields, company } = self;
        Context { profile: timeline.profile, focus, timeline, fields, company }
    }
}

impl Watch {
    fn is(&self, name: RuleName, focus: &Focus) -> bool {
        self.name == name && self.focus.is_same(focus)
    }

    fn place(&self) -> &Path {
        self.focus.field.as_ref().unwrap_or(&self.focus.mount.scope)
    }

    fn signed(&self, finding: Finding) -> Finding {
        let mount = &self.focus.mount;
        let child = (!mount.scope.is_root()).then(|| mount.target.to_string());
        Finding { rule: self.name, child, ..finding }
    }

    fn finding(&self, around: Surroundings) -> Option<Finding> {
        Some(self.signed(self.rule.finding(&around.of(&self.focus))?))
    }
}

impl Watches {
    pub fn observe(&mut self, event: &Event, around: Surroundings) {
        match event {
            // What was found may well go on in the gap.
            Event::Gap => return self.retire(|_| true, None, around),
            Event::TornDown => {
                self.retire(|_| true, None, around);
                return self.end_past();
            }
            _ => self.start_for(event, around),
        }
        for at in 0..self.watches.len() {
            let Watch { rule, focus, is_deleted, .. } = &mut self.watches[at];
            match event {
                Event::Write(write) if *write.target() == focus.mount.target => *is_deleted = false,
                Event::Gone { scope, held, .. } if scope.matches(&focus.mount.scope) => {
                    *is_deleted = !matches!(held, State::Absent)
                }
                _ => {}
            }
            if let Some(ended) = rule.observe(event, &around.of(focus)) {
                self.keep(self.watches[at].signed(ended));
            }
        }
        if let Event::Planned(plan) = event
            && plan.is_clean()
        {
            self.end_covered(plan, around);
        }
        if let Event::Gone { scope, .. } = event {
            let goes_with_it = |watch: &Watch| {
                // A member that is added and removed in turn is a field of its parent.
                let lives_on = watch.name.about().outlives_deletion
                    || watch.name.about().grain == Grain::Field;
                scope.covers(watch.place()) && !(lives_on && scope.matches(watch.place()))
            };
            self.retire(goes_with_it, Some(Ending::Deleted), around);
            if scope.is_root() {
                self.end_past();
            }
        }
    }

    /// A clean plan ends what its client was found doing to the resource.
    fn end_covered(&mut self, plan: &ResourcePlan, around: Surroundings) {
        let is_covered = |finding: &Finding| covers(plan, finding, around);
        let has_ended = |watch: &Watch| watch.finding(around).is_some_and(|it| is_covered(&it));
        self.retire(has_ended, Some(Ending::CleanPlan), around);
        let cut_off = self.past.iter_mut().filter(|finding| finding.active && is_covered(finding));
        for finding in cut_off {
            Arc::make_mut(finding).end(Ending::CleanPlan);
        }
    }

    /// Ends what a gap had cut off, now that the resource is gone.
    fn end_past(&mut self) {
        let active = self.past.iter_mut().filter(|finding| finding.active);
        for finding in active {
            Arc::make_mut(finding).end(Ending::Deleted);
        }
    }

    /// Starts each rule that has yet to watch what this event is about.
    fn start_for(&mut self, event: &Event, around: Surroundings) {
        let write = if let Event::Write(write) = event { Some(write) } else { None };
        let changes = match write {
            Some(write) if matches!(write.effect, Effect::Nothing | Effect::Unseen) => {
                write.edits.as_deref()
            }
            _ => event.changes().map(|(_, changes)| changes),
        };
        let on = Focus::on;
        let whole = on(Mount::root(around.timeline.id.clone()));
        let target = write.map(|write| on(write.mount.clone()));
        let writer = write.map(|write| Focus {
            writer: Some(Arc::clone(&write.writer)),
            method: Some(write.method),
            ..on(write.mount.clone())
        });
        let fields = changes.unwrap_or_default().iter().take(MOST_FIELDS);
        let fields: Vec<_> =
            fields.map(|it| Focus { field: Some(it.path.clone()), ..whole.clone() }).collect();
        for name in RuleName::all() {
            let about = name.about();
            let wanted = match about.grain {
                Grain::Resource => std::slice::from_ref(&whole),
                Grain::Target => target.as_slice(),
                Grain::Writer => writer.as_slice(),
                Grain::Field => &fields,
                Grain::Address => &[],
            };
            for focus in wanted {
                if let Some(start) = about.start
                    && !self.watches.iter().any(|watch| watch.is(name, focus))
                {
                    self.make_room(about.grain, around);
                    let focus = focus.clone();
                    let rule = start();
                    self.watches.reserve_exact(1);
                    self.watches.push(Watch { name, focus, rule, is_deleted: false });
                }
            }
        }
    }

    /// At a limit, drops the oldest watch that has found nothing, or else the oldest.
    fn make_room(&mut self, grain: Grain, around: Surroundings) {
        let is_rival =
            |watch: &Watch| (watch.name.about().grain == Grain::Field) == (grain == Grain::Field);
        let rivals = || self.watches.iter().enumerate().filter(|(_, watch)| is_rival(watch));
        if rivals().count() >= if grain == Grain::Field { MOST_FIELDS } else { MOST_WATCHES } {
            let idle = rivals().find(|(_, watch)| watch.finding(around).is_none());
            let oldest = idle.or(rivals().next()).map_or(0, |(at, _)| at);
            if let Some(it) = self.watches.remove(oldest).finding(around) {
                self.keep(it);
            }
        }
    }

    fn retire(
        &mut self,
        wanted: impl Fn(&Watch) -> bool,
        why: Option<Ending>,
        around: Surroundings,
    ) {
        let retired = self.watches.extract_if(.., |watch| wanted(watch));
        for mut finding in retired.filter_map(|watch| watch.finding(around)).collect::<Vec<_>>() {
            if let Some(why) = why {
                finding.end(why);
            }
            self.keep(finding);
        }
    }

    pub fn keep(&mut self, mut finding: Finding) {
        finding.fit_into(&mut ROOM_FOR_PAST.saturating_sub(self.past.weight()));
        self.past.push(finding.into());
        let notes = self.past.iter().filter(|finding| finding.severity == Severity::Note).count();
        if notes > MOST_PAST_NOTES || self.past.len() > MOST_PAST {
            let least = self.past.iter().enumerate().min_by_key(|(_, finding)| finding.severity);
            self.past.remove(least.map_or(0, |(oldest, _)| oldest));
        }
    }

    /// Takes over the watches of a child, which now stands at `mount`.
    pub fn adopt(&mut self, child: Self, mount: &Mount) {
        let own = child.watches.into_iter().filter(|watch| watch.focus.mount.scope.is_root());
        for mut watch in own.filter(|watch| watch.name.about().grain != Grain::Resource) {
            watch.focus.mount = mount.clone();
            watch.focus.field = watch.focus.field.map(|field| mount.scope.join(&field));
            // The parent's reads may have shown the same field change, but not who changed it.
            self.watches.retain(|known| !known.is(watch.name, &watch.focus));
            self.watches.push(watch);
        }
        for mut finding in child.past.into_iter().map(Arc::unwrap_or_clone) {
            finding.remount(mount);
            self.keep(finding);
        }
    }

    /// The last write that created `target` again from the same body.
    pub fn last_recreation(&self, target: &ResourceId, around: Surroundings) -> Option<u64> {
        let is_it =
            |it: &&Watch| it.name == RuleName::RecreateLoop && it.focus.mount.target == *target;
        self.watches.iter().find(is_it)?.finding(around)?.evidence.last().copied()
    }

    /// Gives up the watches that follow a deleted target, for its replacement to inherit.
    pub fn bequeath(&mut self, target: &ResourceId) -> Vec<Watch> {
        let is_heir = |it: &mut Watch| {
            it.name.about().grain == Grain::Target && it.focus.mount.target == *target
        };
        self.watches.extract_if(.., is_heir).collect()
    }

    pub fn inherit(&mut self, heirs: Vec<Watch>, mount: &Mount) {
        for mut watch in heirs {
            watch.focus.mount = mount.clone();
            self.watches.retain(|known| !known.is(watch.name, &watch.focus));
            self.watches.push(watch);
        }
    }

    pub fn findings(&self, around: Surroundings) -> Vec<Finding> {
        let current = self.watches.iter().filter_map(|watch| {
            let mut finding = watch.finding(around)?;
            if watch.name.about().outlives_deletion
                && watch.is_deleted
                && !around.timeline.is_being_written(&watch.focus.mount.target)
            {
                finding.end(Ending::Deleted);
            }
            Some(finding)
        });
        self.past.iter().map(|finding| Finding::clone(finding)).chain(current).collect()
    }
}

impl Weigh for Watches {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.watches).add(&self.past);
    }
}

impl Weigh for Watch {
    fn weigh(&self, scale: &mut Scale) {
        /// Its tally, and whatever else does not grow with a document.
        const SMALL_PARTS: usize = 256;
        scale.allocation(SMALL_PARTS).add(&self.focus.field).add(&self.rule);
    }
}
