//! Decides which timelines an exchange belongs on, and what it is to each.

use super::{Mount, Timeline};
use crate::arm::operation::{Poll, is_operation_type};
use crate::arm::{Profile, ResourceId};
use crate::json::{Node, Path, Step};
use crate::record::{self, Entry, Omitted, Route};

/// What an exchange is to one timeline.
pub(in crate::analysis) enum Input<'a> {
    /// With whether its writer has a timer, and sends another resource about as often.
    Write {
        mount: Mount,
        is_periodic_resync: bool,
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

/// For each poll, it knows the timelines that wait for it, and the number of the request.
#[derive(Default)]
pub(in crate::analysis) struct Router(record::Router<(Vec<ResourceId>, u64)>);

impl Router {
    /// The timelines that `entry` concerns, by their ids. `find` gives one that exists, by its key.
    pub fn route<'e, 't>(
        &mut self,
        entry: &'e Entry,
        find: impl Fn(&str) -> Option<&'t Timeline>,
    ) -> Vec<(ResourceId, Input<'e>)> {
        let in_scope = entry.request.omitted != Some(Omitted::OutOfScope);
        let is_taken = matches!(entry.status, Some(200..300));
        // What has been written to is a resource, however its type is named.
        let is_resource =
            |id: &ResourceId| !is_operation_type(id.resource_type()) || find(id.key()).is_some();
        let mut routes = Vec::new();
        match self.0.route(entry) {
            Route::Poll(poll, (ids, request)) => {
                routes.extend(ids.into_iter().map(|id| (id, Input::Poll(poll, request))));
            }
            Route::Write { target, is_periodic_resync } => {
                let (root, mount) = locate(target, &find);
                if is_taken && !in_scope && mount.base.is_root() {
                    routes.extend(
                        find(root.key()).map(|_| (root.clone(), Input::Affects(Path::default()))),
                    );
                }
                if is_taken && (!in_scope || mount.base.is_root()) {
                    routes.extend(affected_by(&root, &mount, &find));
                }
                if in_scope {
                    routes.push((root, Input::Write { mount, is_periodic_resync }));
                }
            }
            Route::Read(id) if in_scope && is_resource(&id) => {
                let (root, mount) = locate(id, &find);
                routes.push((root, Input::Read(mount)));
            }
            Route::List(members) => {
                for (id, member) in members {
                    let (root, mount) = locate(id, &find);
                    routes.push((root, Input::Listed(mount, member)));
                }
            }
            Route::Action(id) if is_taken => {
                let (root, mount) = locate(id, &find);
                routes.push((root, Input::Affects(mount.base)));
            }
            _ => {}
        }
        if entry.method != "GET" && !routes.is_empty() && entry.polls().next().is_some() {
            let ids = routes.iter().map(|(id, _)| id.clone()).collect();
            self.0.follow(entry, &(ids, entry.seq));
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
    if !mount.base.is_root() {
        return Some((root.clone(), Input::Affects(mount.base.clone())));
    }
    let parent = root.parent()?;
    let collection = root.collection().to_ascii_lowercase();
    let part = find(parent.key())?.last_document()?.get("properties")?.children().find(|part| {
        part.is_container() && part.key().to_ascii_lowercase().ends_with(&collection)
    })?;
    Some((parent, Input::Affects(Path(vec![Step::key("properties"), Step::key(part.key())]))))
}
