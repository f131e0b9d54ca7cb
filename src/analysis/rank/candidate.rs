//! What the reasons may ask about one difference, and what its cause is.

use super::Case;
use crate::analysis::compare::difference::{Difference, Shape};
use crate::analysis::fields::FieldOrigin;
use crate::analysis::finding::Cause;
use crate::arm::client::Field;
use crate::json::{Node, Path};
use crate::redact::has_marker;

/// One difference, with all that a reason may ask about it.
pub(super) struct Candidate<'a> {
    pub case: &'a Case<'a>,
    pub it: &'a Difference<'a>,
    /// The client's setting for exactly this field.
    pub setting: Option<&'static Field>,
    pub origin: FieldOrigin,
    /// How many values of the request are empty, and not held.
    pub empties_dropped: usize,
}

/// An entry of tags or labels, which Azure does not make up as it does settings.
pub(in crate::analysis) fn is_label(path: &Path) -> bool {
    let name = path.parent().last_key().unwrap_or_default().to_ascii_lowercase();
    path.last_key().is_some() && (name.ends_with("tags") || name.ends_with("labels"))
}

impl<'a> Candidate<'a> {
    pub fn new(case: &'a Case<'a>, it: &'a Difference<'a>, empties_dropped: usize) -> Self {
        let client = case.writer.client();
        let own_setting = || {
            let owner = case.mount.owner_of(&it.path, case.profile);
            let path = owner.own_prefix().join(&it.path.below(&owner.base));
            let setting = client.setting(owner.target.resource_type(), &path)?;
            setting.arm.matches(&path).then_some(setting.field)
        };
        let origin = case.fields.origin(case.writer, &it.path, it.held);
        Self { case, it, setting: own_setting(), origin, empties_dropped }
    }

    /// Whether the writer's last edit to the field came before the loop, or began it.
    pub fn is_edited_before(&self) -> bool {
        let (FieldOrigin::Withdrawn(seq) | FieldOrigin::Edited(seq)) = self.origin else {
            return false;
        };
        self.case.since.is_none_or(|first| seq <= first)
    }

    pub fn is(&self, shapes: &[Shape]) -> bool {
        shapes.contains(&self.it.shape)
    }

    /// Azure holds a value where the request has none.
    pub fn is_filled(&self) -> bool {
        self.is(&[Shape::NotSent, Shape::SentEmpty])
    }

    /// Whether a value is the documented default; `None` if there is no such default.
    pub fn is_default(&self, value: Option<Node>) -> Option<bool> {
        self.case.profile.is_default(&self.it.path, value?)
    }

    pub fn is_label(&self) -> bool {
        is_label(&self.it.path)
    }

    /// The block that the request sends as `{}`, if the field lies in one.
    pub fn empty_block(&self) -> Option<Path> {
        let block = self.it.block.filter(|block| block.filled.is_some())?;
        let path = self.it.path.head(block.depth);
        let is_inner = path.last_key().is_some_and(|key| key != "properties");
        (is_inner && !self.case.profile.is_map(&path)).then_some(path)
    }

    /// What was seen is the shape. This is why, as far as the log shows.
    pub fn cause(&self) -> Cause {
        let profile = self.case.profile;
        let path = &self.it.path;
        let is_azures = self.is_default(self.it.held) == Some(true)
            || profile.is_server_filled(path)
            || profile.is_read_only(path);
        match (self.it.shape, &self.origin) {
            (Shape::Respelt | Shape::KeyRespelt, _) => Cause::LetterCase,
            (Shape::Reordered, _) => Cause::Order,
            (Shape::Reworded, _) => Cause::AnotherForm,
            (Shape::Dropped | Shape::Rewritten, _) if self.is_write_only() => Cause::NeverReturned,
            (Shape::Dropped, _) => Cause::NotStored,
            (Shape::ZeroDropped, _) => Cause::EmptyValueDropped,
            (Shape::Rewritten, _) => Cause::Rewritten,
            _ if is_azures => Cause::ServerDefault,
            (Shape::SentEmpty, FieldOrigin::Azure) => Cause::ServerDefault,
            (Shape::SentEmpty, _) => Cause::KeptWhenEmptied,
            (_, FieldOrigin::Withdrawn(_)) => Cause::KeptWhenOmitted,
            (_, FieldOrigin::SetBy(by)) if by.writer.is_some() => Cause::AnotherWriter,
            (_, FieldOrigin::SetBy(_)) => Cause::OutsideChange,
            (Shape::MemberAdded, _) => Cause::MemberAddedByServer,
            (_, FieldOrigin::Azure) if self.is_label() => Cause::AddedByAzure,
            (_, FieldOrigin::Azure | FieldOrigin::Edited(_)) => Cause::ServerDefault,
            (_, FieldOrigin::Unknown) => Cause::NotSent,
        }
    }

    /// Whether Azure goes against the request here, and does not just add to it or respell it.
    pub fn is_unmet(&self) -> bool {
        let profile = self.case.profile;
        let is_shown = profile.shows_what_it_stores
            || self.is_label()
            || self.it.held.is_some_and(|it| !it.is_empty());
        match self.cause() {
            Cause::Rewritten | Cause::KeptWhenOmitted | Cause::KeptWhenEmptied => true,
            // Where a read never shows it, it may be write-only.
            Cause::NotStored => is_shown,
            _ => false,
        }
    }

    pub fn is_write_only(&self) -> bool {
        let hides = |sent: Node| sent.descendants().any(|it| has_marker(it.text()));
        self.case.profile.is_write_only(&self.it.path)
            || self.it.sent.is_some_and(hides) && self.it.held.is_none_or(Node::is_empty)
    }
}
