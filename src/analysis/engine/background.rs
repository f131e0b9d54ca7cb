//! What a timeline knows that bears on a finding's advice.

use crate::analysis::fields::Fields;
use crate::analysis::finding::{Background, Finding, Owner};
use crate::analysis::timeline::{Mount, Timeline};
use crate::json::{Node, Path};

pub(super) fn of(finding: &Finding, timeline: &Timeline, fields: &Fields) -> Background {
    let (mut background, root) = (Background::default(), Mount::root(timeline.id.clone()));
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
        let target = target.filter(|it| it.scope.covers(&path) && !it.scope.matches(&path));
        let target = target.unwrap_or(&root);
        let owner = target.owner_of(&path, timeline.profile);
        if !owner.scope.is_root() && owners.iter().all(|(known, _)| known.target != owner.target) {
            let is_target = owner.target == target.target;
            owners.push((owner, is_target));
        }
    }
    let owner = |(mount, is_target): (Mount, bool)| Owner {
        id: mount.target.to_string(),
        prefix: mount.own_prefix(),
        is_inline: is_inline(&mount.scope, timeline, fields),
        held: timeline.held(&mount.scope).doc().cloned(),
        scope: mount.scope,
        is_target,
    };
    background.owners = owners.into_iter().chain([(root, true)]).map(owner).collect();
    background
}

/// Whether the pool at `scope` is the one that clients define inside the cluster. That one is always
/// a system pool. A further pool may be one too, and a write of its own may create either.
fn is_inline(scope: &Path, timeline: &Timeline, fields: &Fields) -> Option<bool> {
    let is_system = |pool: Node| pool.get_str("mode").is_none_or(|mode| mode != "User");
    let (root, list) = (Path::default(), scope.parent());
    if !is_system(timeline.held(scope).node()?) {
        return Some(false);
    }
    let whole = timeline.held(&root);
    let pools = list.find(whole.node()?)?;
    let born_with =
        fields.birth(&root).and_then(|(_, body, _)| list.find(body.node())?.children().next());
    let is_named = |pool: Node| born_with.is_some_and(|it| it.get("name") == pool.get("name"));
    if pools.children().any(is_named) {
        return scope.find(whole.node()?).map(is_named);
    }
    (pools.children().filter(|pool| is_system(*pool)).count() == 1).then_some(true)
}

/// Says so, if the writes of a finding are draining their target's allowance of PUTs.
pub(super) fn put_limit(finding: &Finding, timeline: &Timeline) -> Option<String> {
    let (limit, used) =
        (f64::from(timeline.profile.put_limit?), timeline.puts_used_at(finding.last)?);
    // A few quick writes are any apply.
    let is_draining = used > limit / 5.0 && finding.count > 2;
    (is_draining && finding.symptom_of.is_none() && !finding.writers.is_empty()).then(|| {
        format!(
            "these writes are using up Azure's limit of {limit} PUTs, which refills at one a \
             minute: about {:.0} are left",
            limit - used
        )
    })
}
