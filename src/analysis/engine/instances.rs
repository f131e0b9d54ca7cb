//! The instances of the rules that follow one resource, and the findings that they are done with.

use std::sync::Arc;

use super::background::covers;
use crate::analysis::fields::Fields;
use crate::analysis::finding::{Ending, Finding, RuleName, Severity};
use crate::analysis::rules::{CompanionWrites, Context, Per, Rule, Watched};
use crate::analysis::timeline::{Effect, Event, Mount, ResourcePlan, State, Timeline};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::ResourceId;
use crate::json::Path;

const MOST_FIELDS: usize = 128;
/// Enough for a few writers on each of a cluster's hundred pools.
const MOST_INSTANCES: usize = 2048;
/// How many findings that are over are kept, and how many of them may be notes.
const MOST_PAST: usize = 64;
const MOST_PAST_NOTES: usize = 4;
/// Once they weigh this much, further ones lose their long values. One may have two of the largest.
const ROOM_FOR_PAST: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(super) struct ResourceContext<'a> {
    pub timeline: &'a Timeline,
    pub fields: &'a Fields,
    pub companions: &'a CompanionWrites,
}

#[derive(Clone, Default)]
pub(super) struct Instances {
    /// Oldest first.
    instances: Vec<Instance>,
    past: Vec<Arc<Finding>>,
}

#[derive(Clone)]
pub(super) struct Instance {
    name: RuleName,
    watched: Watched,
    rule: Box<dyn Rule>,
    /// Its target was deleted, and has not been written to since.
    is_deleted: bool,
}

impl<'a> ResourceContext<'a> {
    pub fn of(self, watched: &'a Watched) -> Context<'a> {
        let Self { timeline, fields, companions } = self;
        Context { profile: timeline.profile, watched, timeline, fields, companions }
    }
}

impl Instance {
    fn is(&self, name: RuleName, watched: &Watched) -> bool {
        self.name == name && self.watched.is_same(watched)
    }

    fn place(&self) -> &Path {
        self.watched.field.as_ref().unwrap_or(&self.watched.mount.base)
    }

    fn named(&self, finding: Finding) -> Finding {
        let mount = &self.watched.mount;
        let child = (!mount.base.is_root()).then(|| mount.target.to_string());
        Finding { rule: self.name, child, ..finding }
    }

    fn finding(&self, context: ResourceContext) -> Option<Finding> {
        Some(self.named(self.rule.finding(&context.of(&self.watched))?))
    }
}

impl Instances {
    pub fn observe(&mut self, event: &Event, context: ResourceContext) {
        match event {
            // What was found may well go on in the gap.
            Event::Gap => return self.retire(|_| true, None, context),
            Event::TornDown => {
                self.retire(|_| true, None, context);
                return self.end_past();
            }
            _ => self.start_for(event, context),
        }
        for at in 0..self.instances.len() {
            let Instance { rule, watched, is_deleted, .. } = &mut self.instances[at];
            match event {
                Event::Write(write) if *write.target() == watched.mount.target => {
                    *is_deleted = false
                }
                Event::Gone { base, held, .. } if base.matches(&watched.mount.base) => {
                    *is_deleted = !matches!(held, State::Absent)
                }
                _ => {}
            }
            if let Some(ended) = rule.observe(event, &context.of(watched)) {
                self.keep(self.instances[at].named(ended));
            }
        }
        if let Event::Planned(plan) = event
            && plan.is_clean()
        {
            self.end_covered(plan, context);
        }
        if let Event::Gone { base, .. } = event {
            let goes_with_it = |instance: &Instance| {
                // A member that is added and removed in turn is a field of its parent.
                let lives_on = instance.name.about().outlives_deletion
                    || instance.name.about().runs_per == Per::Field;
                base.covers(instance.place()) && !(lives_on && base.matches(instance.place()))
            };
            self.retire(goes_with_it, Some(Ending::Deleted), context);
            if base.is_root() {
                self.end_past();
            }
        }
    }

    /// A clean plan ends what its client was found doing to the resource.
    fn end_covered(&mut self, plan: &ResourcePlan, context: ResourceContext) {
        let is_covered = |finding: &Finding| covers(plan, finding, context);
        let has_ended =
            |instance: &Instance| instance.finding(context).is_some_and(|it| is_covered(&it));
        self.retire(has_ended, Some(Ending::CleanPlan), context);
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
    fn start_for(&mut self, event: &Event, context: ResourceContext) {
        let write = if let Event::Write(write) = event { Some(write) } else { None };
        let changes = match write {
            Some(write) if matches!(write.effect, Effect::Nothing | Effect::Unseen) => {
                write.edits.as_deref()
            }
            _ => event.changes().map(|(_, changes)| changes),
        };
        let on = Watched::on;
        let whole = on(Mount::root(context.timeline.id.clone()));
        let target = write.map(|write| on(write.mount.clone()));
        let writer = write.map(|write| Watched {
            writer: Some(Arc::clone(&write.writer)),
            method: Some(write.method),
            ..on(write.mount.clone())
        });
        let fields = changes.unwrap_or_default().iter().take(MOST_FIELDS);
        let fields: Vec<_> =
            fields.map(|it| Watched { field: Some(it.path.clone()), ..whole.clone() }).collect();
        for name in RuleName::all() {
            let about = name.about();
            let wanted = match about.runs_per {
                Per::Resource => std::slice::from_ref(&whole),
                Per::Target => target.as_slice(),
                Per::Writer => writer.as_slice(),
                Per::Field => &fields,
                Per::Address => &[],
            };
            for watched in wanted {
                if let Some(start) = about.start
                    && !self.instances.iter().any(|instance| instance.is(name, watched))
                {
                    self.make_room(about.runs_per, context);
                    let watched = watched.clone();
                    let rule = start();
                    self.instances.reserve_exact(1);
                    self.instances.push(Instance { name, watched, rule, is_deleted: false });
                }
            }
        }
    }

    /// At a limit, drops the oldest instance that has found nothing, or else the oldest.
    fn make_room(&mut self, runs_per: Per, context: ResourceContext) {
        let is_rival = |instance: &Instance| {
            (instance.name.about().runs_per == Per::Field) == (runs_per == Per::Field)
        };
        let rivals =
            || self.instances.iter().enumerate().filter(|(_, instance)| is_rival(instance));
        if rivals().count() >= if runs_per == Per::Field { MOST_FIELDS } else { MOST_INSTANCES } {
            let idle = rivals().find(|(_, instance)| instance.finding(context).is_none());
            let oldest = idle.or(rivals().next()).map_or(0, |(at, _)| at);
            if let Some(it) = self.instances.remove(oldest).finding(context) {
                self.keep(it);
            }
        }
    }

    fn retire(
        &mut self,
        wanted: impl Fn(&Instance) -> bool,
        why: Option<Ending>,
        context: ResourceContext,
    ) {
        let retired = self.instances.extract_if(.., |instance| wanted(instance));
        for mut finding in
            retired.filter_map(|instance| instance.finding(context)).collect::<Vec<_>>()
        {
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

    /// Takes over the instances of a child, which now stands at `mount`.
    pub fn adopt(&mut self, child: Self, mount: &Mount) {
        let own =
            child.instances.into_iter().filter(|instance| instance.watched.mount.base.is_root());
        for mut instance in own.filter(|instance| instance.name.about().runs_per != Per::Resource) {
            instance.watched.mount = mount.clone();
            instance.watched.field = instance.watched.field.map(|field| mount.base.join(&field));
            // The parent's reads may have shown the same field change, but not who changed it.
            self.instances.retain(|known| !known.is(instance.name, &instance.watched));
            self.instances.push(instance);
        }
        for mut finding in child.past.into_iter().map(Arc::unwrap_or_clone) {
            finding.remount(mount);
            self.keep(finding);
        }
    }

    /// The last write that created `target` again from the same body.
    pub fn last_recreation(&self, target: &ResourceId, context: ResourceContext) -> Option<u64> {
        let is_it = |it: &&Instance| {
            it.name == RuleName::RecreateLoop && it.watched.mount.target == *target
        };
        self.instances.iter().find(is_it)?.finding(context)?.evidence.last().copied()
    }

    /// Gives up the instances that follow a deleted target, for its replacement to take over.
    pub fn take_those_of(&mut self, target: &ResourceId) -> Vec<Instance> {
        let is_of_target = |it: &mut Instance| {
            it.name.about().runs_per == Per::Target && it.watched.mount.target == *target
        };
        self.instances.extract_if(.., is_of_target).collect()
    }

    pub fn take_over(&mut self, moved: Vec<Instance>, mount: &Mount) {
        for mut instance in moved {
            instance.watched.mount = mount.clone();
            self.instances.retain(|known| !known.is(instance.name, &instance.watched));
            self.instances.push(instance);
        }
    }

    pub fn findings(&self, context: ResourceContext) -> Vec<Finding> {
        let current = self.instances.iter().filter_map(|instance| {
            let mut finding = instance.finding(context)?;
            if instance.name.about().outlives_deletion
                && instance.is_deleted
                && !context.timeline.is_being_written(&instance.watched.mount.target)
            {
                finding.end(Ending::Deleted);
            }
            Some(finding)
        });
        self.past.iter().map(|finding| Finding::clone(finding)).chain(current).collect()
    }
}

impl Weigh for Instances {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.instances).add(&self.past);
    }
}

impl Weigh for Instance {
    fn weigh(&self, scale: &mut Scale) {
        /// Its tally, and whatever else does not grow with a document.
        const SMALL_PARTS: usize = 256;
        scale.allocation(SMALL_PARTS).add(&self.watched.field).add(&self.rule);
    }
}
