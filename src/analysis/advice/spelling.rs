//! Translates a suspect into one form of a client's configuration: its names, and its value.

use serde_json::Value;

use super::snippet::Level;
use crate::analysis::compare::is_time;
use crate::analysis::finding::{Background, Cause, Finding, Owner, Suspect};
use crate::analysis::rank::is_label;
use crate::arm::client::{Field, Form, Naming, Schema, Setting};
use crate::arm::{Client, Profile, Release, ResourceId, is_bookkeeping};
use crate::json::{Doc, Node, Path, Step};
use crate::plan::is_set;
use crate::record::{Attribute, is_block, is_unset};
use crate::redact::has_marker;

/// A suspect, with all that is needed to spell it.
pub(super) struct FieldToFix<'a> {
    pub path: Path,
    pub suspect: &'a Suspect,
    background: &'a Background,
    /// In the plan, if there is one.
    address: &'a str,
    client: &'static Client,
    profile: &'static Profile,
}

/// A field as one form has it.
pub(super) struct Spelling<'a> {
    to_fix: &'a FieldToFix<'a>,
    owner: &'a Owner,
    form: &'static Form,
    setting: Option<Setting>,
    /// Whether the owner is defined inside its parent: as the log shows, or else as is supposed.
    is_inline: Option<bool>,
    /// The form's root, unless the field does not lie under it, or it is not known how far.
    pub root: Option<&'static str>,
    /// Each name from there on, with the kind of thing that it names.
    pub steps: Vec<(String, Level)>,
    /// What the last step stands for: the suspect, or something that holds it.
    path: Path,
    /// The plan's attribute, if the steps are its.
    planned: Option<&'a Attribute>,
}

impl<'a> FieldToFix<'a> {
    pub fn new(
        suspect: &'a Suspect,
        finding: &'a Finding,
        client: &'static Client,
        profile: &'static Profile,
    ) -> Self {
        let background = &finding.background;
        let path = suspect.keyed_path();
        Self { path, suspect, background, address: finding.address(), client, profile }
    }

    pub fn can_be_set(&self, forms: &[&'static Form]) -> bool {
        let mut spellings = forms.iter().filter_map(|form| self.in_form(form, None)).peekable();
        // A time that Azure stamps will be another one after the next write.
        !self.profile.is_read_only(&self.path)
            && !self.is_stamp()
            && (spellings.peek().is_none() || spellings.any(|it| !it.is_refused()))
    }

    /// Whether it restricts access or protects data.
    pub fn bears_on_security(&self, resource: &ResourceId) -> bool {
        // A rule of a firewall bears on security whether it is a field or a resource of its own.
        let collection = Path(vec![Step::key(resource.collection())]);
        let names = self.suspect.planned.iter().flat_map(Attribute::keys);
        let is_named_as_one = |name| {
            self.profile.has_security_word(name)
                || self.unjoined().is_some() && self.profile.is_named_like_a_security_path(name)
        };
        !is_label(&self.path)
            && (self.profile.bears_on_security(&collection.join(&self.path))
                || names.into_iter().any(is_named_as_one))
    }

    fn unjoined(&self) -> Option<&Attribute> {
        self.suspect.planned.as_ref().filter(|_| self.suspect.is_unjoined())
    }

    fn is_stamp(&self) -> bool {
        let held = self.suspect.held.as_ref().and_then(Doc::from_value);
        self.suspect.sent.is_none() && held.is_some_and(|held| is_time(held.node()))
    }

    /// A member that comes and goes is spoken of as its list.
    pub fn in_arm(&self) -> String {
        let is_member = !self.suspect.turns.is_empty() && self.path.last_key().is_none();
        match self.unjoined() {
            Some(attribute) => attribute.name(false),
            None if is_member => self.path.parent().to_string(),
            None => self.path.to_string(),
        }
    }

    /// `supposed_inline` stands in where the log does not show how a pool is defined.
    pub fn in_form(
        &'a self,
        form: &'static Form,
        supposed_inline: Option<bool>,
    ) -> Option<Spelling<'a>> {
        // Clients with tables define a pool apart, whichever URL they write it to.
        let is_tabled = form.names == Naming::Table;
        let owner = self.background.owners.iter().find(|owner| {
            owner.base.covers(&self.path)
                && !owner.base.matches(&self.path)
                && (owner.is_target || is_tabled)
        })?;
        let id = ResourceId::parse(&owner.id)?;
        let own_path = owner.prefix.join(&self.path.below(&owner.base));
        let setting =
            self.client.setting(if is_tabled { id.resource_type() } else { "*" }, &own_path);
        let root = form.root.as_deref().filter(|_| is_tabled || setting.is_none());
        let mut spelling = Spelling {
            to_fix: self,
            owner,
            form,
            setting,
            is_inline: owner.is_inline.or(supposed_inline),
            root,
            steps: Vec::new(),
            path: self.path.clone(),
            planned: None,
        };
        let has_own_names = !self.client.plans_in_arm;
        match setting {
            _ if self.unjoined().is_some() && !has_own_names => return None,
            _ if let Some(attribute) = self.unjoined() => {
                spelling.root = spelling.root.filter(|_| is_tabled);
                spelling.spell_planned(attribute)
            }
            _ if is_tabled
                && has_own_names
                && let Some(attribute) = &self.suspect.planned =>
            {
                spelling.spell_planned(attribute)
            }
            Some(setting) => spelling.spell_setting(setting),
            None if is_tabled => return None,
            None => {
                spelling.spell_as_arm();
                if let Naming::Schema(schema) = form.names {
                    spelling.rename(schema, id.resource_type())?;
                }
            }
        }
        Some(spelling).filter(|spelling| !spelling.steps.is_empty())
    }
}

fn name_in(field: &'static Field, client: &Client, release: Release) -> &'static str {
    let is_old =
        release.version.zip(client.renamed_in).is_some_and(|((major, _), new)| major < new);
    field.old_name.as_ref().filter(|_| is_old).unwrap_or(&field.name)
}

impl<'a> Spelling<'a> {
    fn spell_setting(&mut self, setting: Setting) {
        let FieldToFix { path, client, background, profile, .. } = self.to_fix;
        let field = setting.field;
        let inline = setting.resource.inline.as_deref();
        let name = match (inline, self.is_inline) {
            (Some(block), Some(true)) => {
                let name = field.inline.as_deref();
                format!("{block}.{}", name.unwrap_or(name_in(field, client, background.release)))
            }
            _ => name_in(field, client, background.release).to_owned(),
        };
        self.root = self.root.filter(|_| inline.is_none() || self.is_inline.is_some());
        self.steps = name.split('.').map(|name| (name.to_owned(), Level::Block)).collect();
        let depth = self.owner.base.0.len() + setting.arm.0.len() - self.owner.prefix.0.len();
        let is_entry = depth + 1 == path.0.len() && profile.is_map_entry(path) && !field.translated;
        match (path.last_key().filter(|_| is_entry), self.steps.last_mut()) {
            (Some(key), Some(map)) => {
                map.1 = Level::Map;
                self.steps.push((key.to_owned(), Level::Object));
            }
            _ => self.path = path.head(depth),
        }
    }

    /// A plan has the client's own names. They are followed as far as the first of several blocks.
    fn spell_planned(&mut self, attribute: &'a Attribute) {
        let path = attribute.spelt(self.to_fix.background.api_version.is_some());
        for (at, step) in path.0.iter().enumerate() {
            let level = match path.0.get(at + 1) {
                Some(Step::Key(_)) if !attribute.encoded => Level::Map,
                Some(Step::Index(_)) if is_set(self.to_fix.address, &path.head(at + 1)) => {
                    Level::List
                }
                Some(Step::Index(_)) | None => Level::Block,
                Some(_) => Level::List,
            };
            self.steps.extend(step.as_key().map(|key| (key.to_owned(), level.clone())));
            if step.as_key().is_some() && level == Level::List {
                break;
            }
        }
        let inline = self.setting.and_then(|setting| setting.resource.inline.as_deref());
        self.is_inline = Some(inline.is_some() && inline == self.steps.first().map(|it| &*it.0));
        self.setting.take_if(|it| it.arm.last_key() != self.path.last_key());
        self.planned = Some(attribute);
    }

    /// One side of the plan's attribute, if it can be written as it stands.
    fn planned_value(&self, value: &Value) -> Option<Value> {
        let is_plain = !(is_unset(value) || is_block(value));
        let is_whole = self.enclosing_list().is_none() && !has_marker(&value.to_string());
        // A controller's log has every value as text.
        let held = self.to_fix.suspect.held.as_ref();
        let typed = held.filter(|held| value.as_str() == Some(&held.to_string())).unwrap_or(value);
        let value = Some(typed.clone()).filter(|_| is_plain && is_whole)?;
        self.setting.map_or(Some(value.clone()), |setting| allowed(setting.field, value))
    }

    fn spell_as_arm(&mut self) {
        let whole = &self.to_fix.path;
        let start = self.owner.base.0.len();
        // A member without a name cannot be pointed at, so its whole list is given.
        let nameless = whole.0.iter().skip(start).position(|step| matches!(step, Step::Index(_)));
        self.path = whole.head(nameless.map_or(whole.0.len(), |at| start + at));
        let is_kept = |key: &str| self.form.names == Naming::Arm || key != "properties";
        let prefix = self.owner.prefix.last_key().filter(|key| is_kept(key));
        self.steps.extend(prefix.map(|key| (key.to_owned(), Level::Object)));
        for (at, step) in self.path.0.iter().enumerate().skip(start) {
            let level = match self.path.0.get(at + 1) {
                Some(Step::Member(_)) => Level::List,
                _ if self.to_fix.profile.is_map(&self.path.head(at + 1)) => Level::Map,
                _ => Level::Object,
            };
            match step {
                Step::Key(key) if is_kept(key) => self.steps.push((key.clone(), level)),
                Step::Member(keys) => self
                    .steps
                    .push((Path(vec![step.clone()]).to_string(), Level::Member(keys.clone()))),
                _ => {}
            }
        }
    }

    /// `None` unless each step is known to exist in the client.
    fn rename(&mut self, schema: Schema, resource_type: &str) -> Option<()> {
        let keys: Vec<_> = self.steps.iter().map(|(key, _)| key.as_str()).collect();
        let levels = self.steps.iter().map(|(_, level)| level.clone());
        let names = schema.names(resource_type, &keys)?.into_iter().map(str::to_owned);
        self.steps = names.zip(levels.chain(std::iter::repeat(Level::Object))).collect();
        Some(())
    }

    /// The names down to the field, or to the map that it is an entry of.
    pub fn field(&self) -> String {
        let is_entry = matches!(&self.steps[..], [.., (_, Level::Map), _]);
        self.dotted(&self.steps[..self.steps.len() - usize::from(is_entry)])
    }

    fn dotted(&self, steps: &[(String, Level)]) -> String {
        let mut text = self.root.unwrap_or_default().to_owned();
        for (at, (name, level)) in steps.iter().enumerate() {
            match (at.checked_sub(1).map(|before| &steps[before].1), level) {
                (Some(Level::Map), _) => text += &format!("[{}]", Value::from(&**name)),
                (_, Level::Member(_)) => text += name,
                _ => text.extend([if text.is_empty() { "" } else { "." }, name]),
            }
        }
        text
    }

    /// The first list on the way to the field, if that is given by its ARM path.
    pub fn enclosing_list(&self) -> Option<String> {
        let list = self.steps.iter().position(|(_, level)| *level == Level::List).map(|at| at + 1);
        let is_cut = self.setting.is_none() && self.path != self.to_fix.path;
        Some(self.dotted(&self.steps[..list.or(is_cut.then_some(self.steps.len()))?]))
    }

    /// Whether the client's name is known only for a block around the field. An add-on's switch is
    /// its block, and a map is one setting.
    pub fn names_only_its_block(&self) -> bool {
        let rest = self.to_fix.path.below(&self.path);
        self.setting.is_some()
            && !self.to_fix.profile.is_map(&self.path)
            && rest.0.first().and_then(Step::as_key).is_some_and(|key| key != "enabled")
    }

    /// The field, for a sentence.
    pub fn spoken(&self) -> String {
        if let Some(attribute) = self.planned.filter(|_| self.enclosing_list().is_some()) {
            return attribute.name(self.to_fix.background.api_version.is_some());
        }
        let FieldToFix { client, background, path, suspect, .. } = self.to_fix;
        let mut text = self.dotted(&self.steps);
        let is_inside = self.path != *path && self.setting.is_some() && suspect.turns.is_empty();
        if is_inside || self.names_only_its_block() {
            text += &format!(" ({})", path.below(&self.path));
        }
        let old_name = self.setting.and_then(|setting| setting.field.old_name.as_ref());
        if let (Some(old), Some(new), None, None) =
            (old_name, client.renamed_in, background.release.version, self.planned)
        {
            text += &format!(" ({old} before version {new})");
        }
        text
    }

    /// Which part of the configuration defines the field, where that is not the resource's own.
    pub fn place(&self) -> Option<String> {
        let is_apart = !self.owner.base.is_root() && self.to_fix.suspect.planned.is_none();
        let id = ResourceId::parse(&self.owner.id).filter(|_| is_apart)?;
        let table = self.to_fix.client.table(id.resource_type());
        let table = table.filter(|table| self.setting.is_some() || table.fields.is_empty());
        let name = Value::from(id.name());
        let kind = table.and_then(|it| it.kind.as_deref());
        let kind = kind.unwrap_or("resource");
        let inline = table.and_then(|it| it.inline.as_deref());
        Some(match (inline, self.owner.is_inline, self.is_inline) {
            (Some(_), Some(true), _) => return None,
            (Some(block), None, None) => {
                format!(
                    "For {name}, in the cluster's {block} or in its own {kind}, whichever defines it"
                )
            }
            (Some(block), None, Some(true)) => format!("If {name} is the cluster's {block}"),
            (Some(_), None, Some(false)) => format!("If {name} has its own {kind}"),
            _ => format!("In the {kind} for {name}"),
        })
    }

    /// What to say first, if the client does not let this field change.
    pub fn immutability(&self) -> Option<String> {
        let Setting { resource, .. } = self.setting.filter(|it| it.field.immutable)?;
        let (kind, noun) = resource.kind.as_ref().zip(resource.noun.as_ref())?;
        Some(format!(
            "Take care: {} is immutable, so an existing {kind} refuses any change to it. That takes a new \
             {noun}, and deleting the old object deletes its {noun} in Azure.",
            self.field()
        ))
    }

    /// Whether the client would refuse what Azure holds, or would send just what it does now.
    pub fn is_refused(&self) -> bool {
        let (Some(field), Some(held)) =
            (self.setting.map(|it| it.field), &self.to_fix.suspect.held)
        else {
            return false;
        };
        let spelt = allowed(field, held.clone());
        // A provider may send a value that the configuration leaves out, and writing it does help.
        let is_left_out = self.planned.is_some_and(|attribute| is_unset(&attribute.after));
        let is_no_change = spelt == self.to_fix.suspect.sent && !is_left_out;
        self.path == self.to_fix.path && (spelt.is_none() || is_no_change)
    }

    /// What Azure holds, as the user writes it.
    pub fn held(&self) -> Option<Value> {
        if let Some(attribute) = self.planned {
            return self.planned_value(&attribute.before).filter(|_| !self.is_refused());
        }
        let value = match self.path == self.to_fix.path {
            true => self.to_fix.suspect.held.clone(),
            false if self.setting.is_none() => self.held_at(&self.path),
            false => None,
        };
        self.written(value?).filter(|_| !self.is_refused())
    }

    /// What the writer asks for, as the user writes it.
    pub fn sent(&self) -> Option<Value> {
        if let Some(attribute) = self.planned {
            return self.planned_value(&attribute.after);
        }
        let is_whole = self.path == self.to_fix.path && self.to_fix.suspect.cause != Cause::Omitted;
        self.written(self.to_fix.suspect.sent.clone().filter(|_| is_whole)?)
    }

    fn held_at(&self, path: &Path) -> Option<Value> {
        path.below(&self.owner.base)
            .find(self.owner.held.as_ref().map(Doc::node)?)
            .map(Node::to_value)
    }

    fn written(&self, value: Value) -> Option<Value> {
        let text = value.to_string();
        let is_secret = self.to_fix.suspect.planned.as_ref().is_some_and(|it| it.secret);
        // What is inside a block has names of its own.
        let is_renamed = matches!(self.form.names, Naming::Schema(_)) && is_block(&value);
        if has_marker(&text) || is_secret || is_renamed {
            return None;
        }
        let Some(Setting { field, .. }) = self.setting else {
            return Some(writable(sorted(value), &self.path, self.to_fix.profile));
        };
        let has_blocks = is_block(&value);
        let may_differ_inline = field.inline.is_some() && self.is_inline != Some(false);
        allowed(field, value).filter(|_| !field.translated && !has_blocks && !may_differ_inline)
    }

    /// The fields that the blocks around this one are refused without, with their values.
    pub fn required(&self) -> Vec<(Vec<(String, Level)>, Value)> {
        let Some(setting) = self.setting else { return Vec::new() };
        let block = |field: &'static Field| field.name.split_once('.').map(|(block, _)| block);
        let shares_block = |other| block(other).is_some() && block(other) == block(setting.field);
        let fields = setting.resource.fields.iter();
        let held = |arm: &Path| {
            let mut path = self.owner.base.join(&arm.below(&self.owner.prefix));
            for it in path.0.iter_mut().filter(|step| **step == Step::Any) {
                *it = Step::Index(0);
            }
            self.held_at(&path)
        };
        let has_rival = |field: &Field| {
            field
                .rival
                .as_ref()
                .and_then(held)
                .is_some_and(|it| !is_unset(&it) && it != "0" && it != "0%")
        };
        let is_required = |field: &Field| field.required && !has_rival(field);
        let wanted =
            fields.filter(|(arm, it)| is_required(it) && *arm != setting.arm && shares_block(it));
        let inline = setting.resource.inline.as_deref().filter(|_| self.is_inline == Some(true));
        let with_value = |(arm, field): (&Path, &Field)| {
            let names = inline.into_iter().chain(field.name.split('.'));
            Some((
                names.map(|name| (name.to_owned(), Level::Block)).collect(),
                allowed(field, held(arm)?)?,
            ))
        };
        wanted.filter_map(with_value).collect()
    }
}

/// A value in the client's spelling, unless the client refuses it. No list of words rules out an id.
fn allowed(field: &Field, value: Value) -> Option<Value> {
    match value.as_str().filter(|text| !field.allowed.is_empty() && !text.starts_with('/')) {
        Some(text) => field
            .allowed
            .iter()
            .find(|it| it.eq_ignore_ascii_case(text))
            .map(|it| it.as_str().into()),
        None => Some(value),
    }
}

/// `value`, which stands at `path`, without its nulls and what only Azure sets.
pub(super) fn writable(value: Value, path: &Path, profile: &Profile) -> Value {
    match value {
        Value::Array(members) => {
            let path = path.child(Step::Index(0));
            members.into_iter().map(|member| writable(member, &path, profile)).collect()
        }
        Value::Object(fields) => {
            let is_child = path.last_key().is_none() && fields.contains_key("properties");
            let field = |(key, value): (String, Value)| {
                let path = path.child(Step::key(&key));
                let is_azures = is_bookkeeping(&key)
                    || profile.is_read_only(&path)
                    || is_child && matches!(&*key, "id" | "type");
                (!value.is_null() && !is_azures).then(|| (key, writable(value, &path, profile)))
            };
            fields.into_iter().filter_map(field).collect()
        }
        plain => plain,
    }
}

/// The order of keys on the wire means nothing, so advice does not follow it.
pub(super) fn sorted(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}
