//! Decides which timelines an exchange belongs on, and what it is to each.

use super::resync::Resyncs;
use super::{Mount, Timeline};
use crate::arm::operation::{Operations, Poll, is_operation_type};
use crate::arm::{Profile, ResourceId};
use crate::json::{Node, Path, Step};
use crate::record::{Entry, Omitted};

/// What an exchange is to one timeline.
pub(in crate::analysis) enum Input<'a> {
    /// With whether its writer has a timer, and sends another resource about as often.
    Write {
        mount: Mount,
        is_in_step: bool,
    },
    Read(Mount),
    /// It is a list, with this member in it.
    Listed(Mount, Node<'a>),
    /// It asks after the request with this number.
    Poll(Poll, u64),
    /// It goes to another URL, and may change what stands at this path.
    Affects(Path),
}

impl Input<'_> {
    /// The target of a write or a read, which is reason enough to start a timeline.
    pub fn mount(&self) -> Option<&Mount> {
        match self {
            Self::Write { mount, .. } | Self::Read(mount) => Some(mount),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(in crate::analysis) struct Router {
    /// For each poll, the timelines that wait for it, and the number of the request.
    operations: Operations<(Vec<ResourceId>, u64)>,
    resyncs: Resyncs,
}

impl Router {
    /// The timelines that `entry` concerns, by their ids. `find` gives one that exists, by its key.
    pub fn route<'e, 't>(
        &mut self,
        entry: &'e Entry,
        find: impl Fn(&str) -> Option<&'t Timeline>,
    ) -> Vec<(ResourceId, Input<'e>)> {
        let url = entry.url();
        let is_read = entry.method == "GET";
        if is_read && let Some((poll, about)) = self.operations.find(url).cloned() {
            // A poll may say to go on at another URL.
            let onward = entry.polls().filter(|_| entry.status == Some(202));
            onward.for_each(|next| self.operations.follow(next, about.clone()));
            return about.0.into_iter().map(|id| (id, Input::Poll(poll, about.1))).collect();
        }
        let in_scope = entry.request.omitted != Some(Omitted::OutOfScope);
        let is_taken = matches!(entry.status, Some(200..300));
        // What has been written to is a resource, however its type is named.
        let is_resource =
            |id: &ResourceId| !is_operation_type(id.resource_type()) || find(id.key()).is_some();
        let mut routes = Vec::new();
        match url.resource() {
            Some(id) if entry.is_write() => {
                let is_in_step = self.resyncs.is_in_step(entry, &id);
                let (root, mount) = locate(id, &find);
                if is_taken && !in_scope && mount.scope.is_root() {
                    routes.extend(
                        find(root.key()).map(|_| (root.clone(), Input::Affects(Path::default()))),
                    );
                }
                if is_taken && (!in_scope || mount.scope.is_root()) {
                    routes.extend(affected_by(&root, &mount, &find));
                }
                routes.extend(in_scope.then_some((root, Input::Write { mount, is_in_step })));
            }
            Some(id) if is_read && in_scope && is_resource(&id) => {
                let (root, mount) = locate(id, &find);
                routes.push((root, Input::Read(mount)));
            }
            None if is_read && entry.status == Some(200) => routes.extend(listed(entry, &find)),
            _ if is_taken && entry.is_action() => {
                let located = url.owner().map(|id| locate(id, &find));
                routes.extend(located.map(|(root, mount)| (root, Input::Affects(mount.scope))));
            }
            _ => {}
        }
        if !is_read && !routes.is_empty() {
            let is_own = |poll: Option<ResourceId>| poll.is_some() && poll == url.owner();
            for poll in entry.polls().filter(|(_, poll)| !is_own(poll.resource())) {
                let ids = routes.iter().map(|(id, _)| id.clone()).collect();
                self.operations.follow(poll, (ids, entry.seq));
            }
        }
        routes
    }
}

/// The timeline that `id` belongs on: its parent's, if the parent lists it, or else its own.
pub(in crate::analysis) fn locate<'t>(
    id: ResourceId,
    find: &impl Fn(&str) -> Option<&'t Timeline>,
) -> (ResourceId, Mount) {
    if let Some(tagged) = id.tagged() {
        return (tagged, Mount::tags(id));
    }
    let listed = id.parent().and_then(|parent| {
        let mount = match Profile::of(parent.resource_type()).flattened_list(id.collection()) {
            Some(list) => Mount::flattened(id.clone(), list),
            None => Mount::member(id.clone(), &find(parent.key())?.list_of(&id)?),
        };
        Some((parent, mount))
    });
    listed.unwrap_or_else(|| (id.clone(), Mount::root(id)))
}

/// What a write may change on a timeline that does not see it as a write: the target itself if the
/// write is out of scope, or the part of its parent that is named like it, as a vault's
/// `accessPolicies` and a site's `siteConfig` are.
fn affected_by<'t, 'e>(
    root: &ResourceId,
    mount: &Mount,
    find: &impl Fn(&str) -> Option<&'t Timeline>,
) -> Option<(ResourceId, Input<'e>)> {
    if !mount.scope.is_root() {
        return Some((root.clone(), Input::Affects(mount.scope.clone())));
    }
    let parent = root.parent()?;
    let collection = root.collection().to_ascii_lowercase();
    let part = find(parent.key())?.last_document()?.get("properties")?.children().find(|part| {
        part.is_container() && part.key().to_ascii_lowercase().ends_with(&collection)
    })?;
    Some((parent, Input::Affects(Path(vec![Step::key("properties"), Step::key(part.key())]))))
}

/// A list is a read of each of its members.
fn listed<'e, 't>(
    entry: &'e Entry,
    find: &impl Fn(&str) -> Option<&'t Timeline>,
) -> impl Iterator<Item = (ResourceId, Input<'e>)> {
    let members = entry.response.body.as_ref().and_then(|body| body.node().get("value"));
    let listed_type = entry.url().resource_type();
    members.into_iter().flat_map(Node::children).filter_map(move |member| {
        // A list of many types gives only a stub of each resource.
        let id = member.get_str("id").and_then(ResourceId::parse);
        let (root, mount) = locate(id.filter(|id| id.resource_type() == listed_type)?, find);
        Some((root, Input::Listed(mount, member)))
    })
}
