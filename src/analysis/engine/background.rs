//! What a timeline knows that bears on a finding: on its advice, and on which part of a
//! configuration it is about.

use super::instances::ResourceContext;
use crate::analysis::fields::Fields;
use crate::analysis::finding::{Background, Cause, Finding, Owner, RuleName};
use crate::analysis::rank;
use crate::analysis::timeline::{Mount, ResourcePlan, Timeline};
use crate::arm::Client;
use crate::json::{Node, Path};

pub(super) fn of(finding: &Finding, timeline: &Timeline, fields: &Fields) -> Background {
    let mut background = finding.background.clone();
    let root = Mount::root(timeline.id.clone());
    let Some(writer) = finding.writers.first().filter(|_| finding.culprit().is_some()) else {
        return background;
    };
    let mut owners: Vec<(Mount, bool)> = Vec::new();
    for path in finding.culprits().iter().map(|suspect| suspect.keyed_path()) {
        let is_child = |mount: &&Mount| finding.child.as_deref() == Some(mount.target.as_str());
        let written = timeline.last_writer(writer, &path);
        background.release = written.map_or(background.release, |(_, release)| release);
        let target = timeline.targets().find(is_child).or(written.map(|(mount, _)| mount));
        // A member that comes and goes as a whole is a part of its parent.
        let target = target.filter(|it| it.base.covers(&path) && !it.base.matches(&path));
        let target = target.unwrap_or(&root);
        let owner = target.owner_of(&path, timeline.profile);
        if !owner.base.is_root() && owners.iter().all(|(known, _)| known.target != owner.target) {
            let is_target = owner.target == target.target;
            owners.push((owner, is_target));
        }
    }
    let owner = |(mount, is_target): (Mount, bool)| Owner {
        id: mount.target.to_string(),
        prefix: mount.own_prefix(),
        is_inline: is_inline(&mount.base, timeline, fields),
        held: timeline.held(&mount.base).doc().cloned(),
        base: mount.base,
        is_target,
    };
    background.owners = owners.into_iter().chain([(root, true)]).map(owner).collect();
    background
}

/// Gives a reason to each culprit whose value in Azure is not the user's to copy.
pub(super) fn note_owners(finding: &mut Finding, timeline: &Timeline, fields: &Fields) {
    use Cause::*;
    let held = |path: &Path| {
        let block = timeline.held(&path.parent());
        block.node()?.get(path.last_key()?).map(Node::to_doc)
    };
    for suspect in finding.suspects.iter_mut().filter(|it| it.likely) {
        let is_azures_value = matches!(
            suspect.cause,
            ServerDefault
                | AddedByAzure
                | NotSent
                | KeptWhenOmitted
                | KeptWhenEmptied
                | Rewritten
                | MemberAddedByServer
                | OutsideChange
        );
        // A plan and a flip-flop have their own advice for what keeps changing.
        let is_renewed = finding.rule == RuleName::WriteLoop
            && fields.last_change(&suspect.keyed_path()).is_some_and(|it| it.renewals > 1);
        let ownership = match rank::ownership(suspect, timeline.profile, held) {
            _ if !is_azures_value => continue,
            Some(ownership) => ownership,
            None if is_renewed => "something outside the proxy keeps renewing it".to_owned(),
            None => continue,
        };
        *suspect = suspect.clone().because("owned", ownership);
    }
}

/// Whether a finding is about what the client of a plan writes for one of the plan's resources.
pub(super) fn covers(plan: &ResourcePlan, finding: &Finding, context: ResourceContext) -> bool {
    let ResourceContext { timeline, fields, .. } = context;
    let tool = &plan.resource.tool;
    // An address that the plan no longer has may have been renamed to this one.
    if let Some(definition) = &finding.client
        && plan.neighbours.iter().any(|it| it.address == definition.address)
    {
        return definition.address == plan.resource.address;
    }
    let field =
        finding.suspects.first().filter(|it| !it.turns.is_empty()).map(|it| it.keyed_path());
    let is_about = |mount: &&Mount| match (&finding.child, &field) {
        (Some(child), _) => child.eq_ignore_ascii_case(mount.target.as_str()),
        (None, field) => field.as_ref().is_some_and(|field| mount.base.covers(field)),
    };
    let child = timeline.targets().filter(|it| !it.base.is_root() && !it.is_tags()).find(is_about);
    // A pool may be defined inside its cluster. A plan with targets may have left its own out.
    let is_inside = |child: &Mount| {
        let table = Client::named(tool).table(child.target.resource_type());
        table.is_some_and(|table| table.inline.is_some())
            && plan.other_at(&child.target, tool).is_none()
            && is_inline(&child.base, timeline, fields).unwrap_or(!plan.is_partial)
    };
    (finding.writers.is_empty() || finding.writers.iter().any(|writer| writer.tool == *tool))
        && match child {
            Some(child) if child.target == plan.mount.target => true,
            _ => plan.mount.base.is_root() && child.is_none_or(is_inside),
        }
}

/// Whether the pool at `base` is the one that clients define inside the cluster. That one is always
/// a system pool. A further pool may be one too, and a write of its own may create either.
pub(super) fn is_inline(base: &Path, timeline: &Timeline, fields: &Fields) -> Option<bool> {
    let is_system = |pool: Node| pool.get_str("mode").is_none_or(|mode| mode != "User");
    let root = Path::default();
    let list = base.parent();
    if !is_system(timeline.held(base).node()?) {
        return Some(false);
    }
    let whole = timeline.held(&root);
    let pools = list.find(whole.node()?)?;
    let created_with =
        fields.creation(&root).and_then(|(_, body, _)| list.find(body.node())?.children().next());
    let is_named = |pool: Node| created_with.is_some_and(|it| it.get("name") == pool.get("name"));
    if pools.children().any(is_named) {
        return base.find(whole.node()?).map(is_named);
    }
    (pools.children().filter(|pool| is_system(*pool)).count() == 1).then_some(true)
}

/// Says so, if the writes of a finding are draining their target's allowance of PUTs.
pub(super) fn put_limit(finding: &Finding, timeline: &Timeline) -> Option<String> {
    let limit = f64::from(timeline.profile.put_limit?);
    let used = timeline.puts_used_at(finding.last)?;
    // A few quick writes are any apply.
    let is_draining = used > limit / 5.0 && finding.count > 2;
    (is_draining && finding.symptom_of.is_none() && !finding.writers.is_empty()).then(|| {
        let left = match (limit - used).round() {
            ..1.0 => "none is left".to_owned(),
            1.0 => "just one is left".to_owned(),
            left => format!("about {left} are left"),
        };
        format!("these writes are using up Azure's limit of {limit} PUTs, which refills at one a minute: {left}")
    })
}
