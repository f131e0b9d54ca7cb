//! Says what to do about a finding that armtap is sure of, in the terms of the client that made
//! the writes.

mod recipes;
mod snippet;
mod spelling;

use indexmap::IndexSet;
use serde_json::Value;

use super::finding::{Cause, Ending, Finding, Fix, Suspect};
use crate::arm::client::{Form, Ignoring, Syntax};
use crate::arm::{Profile, ResourceId, Writer};
use crate::json::Path;
use crate::redact::{has_marker, without_markers};
use recipes::Action;
use spelling::{FieldToFix, Spelling};

/// In a sentence. A snippet has them all.
const MOST_NAMES: usize = 16;
const LONGEST_VALUE: usize = 300;
const BEARS_ON_SECURITY: &str = "it bears on security, so the choice is yours";

pub(super) fn suggest(finding: &Finding) -> Option<Fix> {
    let is_over = matches!(
        finding.ended,
        Some(Ending::Resolved | Ending::CleanPlan | Ending::Reconciled | Ending::Deleted)
    );
    // A fix that set a field to what is left of a cut value would do harm.
    if is_over || finding.background.is_abridged {
        return None;
    }
    let mut fix = for_cause_of(finding.culprit()?.cause, finding)?;
    let siblings = &finding.background.clean_siblings;
    if !siblings.is_empty() {
        fix.advice += &format!(
            " Take care: other instances share this block and are clean, such as {}. An edit to the \
             block changes them too, so give a new value to this instance alone, through its inputs.",
            listed(siblings.iter().cloned().collect())
        );
    }
    Some(fix)
}

/// The fix for the culprits that have this cause.
fn for_cause_of(cause: Cause, finding: &Finding) -> Option<Fix> {
    let background = &finding.background;
    let writer = finding.writers.first()?;
    let resource = ResourceId::parse(&finding.resource)?;
    let client = writer.client();
    let profile = Profile::of(resource.resource_type());
    let of_one_cause = finding.culprits().iter().filter(|suspect| suspect.cause == cause);
    let mut fields: Vec<_> =
        of_one_cause.map(|suspect| FieldToFix::new(suspect, finding, client, profile)).collect();
    let forms = client.forms(background.release, background.api_version.as_deref());
    let spellings =
        |to_fix| forms.iter().filter_map(move |form| FieldToFix::in_form(to_fix, form, None));

    let recipe_for = |fields: &[FieldToFix]| {
        let is_possible = |action| match action {
            Action::Set => fields.iter().all(|to_fix| to_fix.can_be_set(&forms)),
            Action::Ignore => client.ignoring().is_some(),
        };
        let bears_on_security = fields.iter().any(|to_fix| to_fix.bears_on_security(&resource));
        recipes::choose(finding, fields.first()?.suspect, &resource, bears_on_security, is_possible)
    };
    let ways = |to_fix: &FieldToFix| match recipe_for(std::slice::from_ref(to_fix))
        .map(|(it, _)| it.edits)
    {
        // An empty value sets nothing, so taking it out weakens nothing.
        _ if to_fix.bears_on_security(&resource) && cause != Cause::EmptyValueDropped => {
            Err(BEARS_ON_SECURITY)
        }
        Some(ways) if !ways.is_empty() => Ok(ways),
        _ if cause.is_providers() => Err("the fault is the provider's, and the value is yours"),
        _ => Err("with this cause, only you can choose the fix"),
    };
    let ways = fields.iter().filter(|_| finding.is_about_configuration).map(ways).collect();

    // What is the user's to set gets the fix. What Azure owns beside it gets a sentence.
    let is_owned = |to_fix: &FieldToFix| to_fix.suspect.has_reason("owned");
    let is_mixed = !fields.iter().all(is_owned);
    let owned: Vec<_> = fields.extract_if(.., |to_fix| is_mixed && is_owned(to_fix)).collect();
    let first = fields.first()?.suspect;
    let (recipe, mut sentences) = recipe_for(&fields)?;
    if let Some(ownership) = owned.first().and_then(|to_fix| to_fix.suspect.reason("owned")) {
        let names = listed(owned.iter().map(FieldToFix::in_arm).collect());
        sentences
            .push(format!("Do not copy {names}, as {ownership}: the client has to ignore that."));
    }

    let named: Vec<_> = fields.iter().map(|to_fix| (to_fix, spellings(to_fix).next())).collect();
    let spoken = named
        .iter()
        .map(|(to_fix, it)| it.as_ref().map_or_else(|| to_fix.in_arm(), Spelling::spoken));
    let unnamed = match cause {
        Cause::AnotherWriter => "the other writer",
        _ => "what changes it outside the proxy",
    };
    let name_of_writer = |writer: &Writer| writer.name_among(&finding.writers);
    let other = background.other.clone().or(finding.writers.get(1).map(name_of_writer));
    let text = recipe.text.as_deref()?;
    let mut advice = recipes::fill(text, |name| match name {
        "field" => Some(listed(spoken.clone().collect())),
        "order" => Some(order_of(as_read(first))),
        "origin" => Some(first.planned.as_ref()?.origins.first()?.name.clone()),
        "call" => Some(first.planned.as_ref()?.origins.last()?.name.clone()),
        "ownership" => first.reason("owned").map(str::to_owned),
        "writer" => Some(name_of_writer(writer)),
        "provider" => Some(if client.reconciles { "controller" } else { "provider" }.to_owned()),
        "apply" => {
            Some(if client.reconciles { "The next reconcile" } else { "An apply" }.to_owned())
        }
        "other" => Some(other.clone().unwrap_or(unnamed.into())),
        "address" => finding.client.as_ref().map(|it| it.address.clone()),
        "ignore" => client.ignoring().map(|how| name_of(how).to_owned()),
        _ => None,
    });
    let target = ResourceId::parse(finding.target())?;
    let command =
        recipe.command.as_ref().and_then(|it| recipes::shell_line(it, &resource, &target));
    // Nothing can be merged into a string of JSON.
    let action = recipe.snippet.filter(|_| !first.planned.as_ref().is_some_and(|it| it.encoded));
    let snippet = match (action.and_then(|it| in_every_form(&fields, &forms, it)), command) {
        // Both languages start a comment alike.
        (Some((text, language)), Some((line, _))) => {
            Some((format!("{text}\n\n# {line}"), language))
        }
        (snippet, command) => snippet.or(command),
    };
    if snippet.is_none() {
        let places = named.iter().filter_map(|(_, spelling)| spelling.as_ref()?.place());
        let places = places.collect::<IndexSet<_>>().into_iter();
        sentences.extend(
            places.map(|place| {
                format!("Where to edit: {}{}.", place[..1].to_lowercase(), &place[1..])
            }),
        );
    }
    if snippet.is_none() && recipe.snippet == Some(Action::Set) && first.turns.is_empty() {
        sentences.extend(as_read(first).and_then(|it| what_is_held(it, &fields[0].path, profile)));
    }
    if recipe.snippet == Some(Action::Ignore) {
        sentences.extend(client.ignoring().map(|how| what_to_keep(how).to_owned()));
    }
    if snippet.is_some() && recipe.snippet == Some(Action::Ignore) {
        let lists: IndexSet<_> =
            named.iter().filter_map(|(_, it)| it.as_ref()?.enclosing_list()).collect();
        if !lists.is_empty() {
            sentences.push(format!(
                "A member cannot be ignored by name, so this leaves all of {} alone.",
                listed(lists)
            ));
        }
    }
    if text.contains("{field}")
        && !forms.is_empty()
        && named.iter().any(|(_, spelling)| spelling.is_none())
    {
        sentences.push(
            "A field is given by its ARM path where armtap does not know the client's name for it."
                .into(),
        );
    }
    for sentence in &sentences {
        advice.extend([" ", sentence]);
    }
    let mut spellings =
        named.iter().flat_map(|(_, spelling)| spelling).filter(|_| !is_owned(&fields[0]));
    if let Some(warning) = spellings.find_map(Spelling::immutability) {
        advice = format!("{warning} {advice}");
    }
    let (snippet, language) = snippet.map(|(text, language)| (text, language.to_owned())).unzip();
    let field = named[0].1.as_ref().map_or_else(|| first.path.clone(), Spelling::field);
    Some(Fix { field, advice, snippet, language, ways, ..Fix::default() })
}

/// A section for each form of the client, and for each resource that the fields lie in.
fn in_every_form(
    fields: &[FieldToFix],
    forms: &[&'static Form],
    action: Action,
) -> Option<(String, &'static str)> {
    // Each with the forms that it is for: some come out alike.
    let mut sections = indexmap::IndexMap::<String, Vec<&Form>>::new();
    // A value reads the same in either place that a pool may be defined in. Ignoring it does not.
    let suppositions = match action {
        Action::Set => &[None][..],
        Action::Ignore => &[Some(true), Some(false)],
    };
    for (&form, &supposed) in
        forms.iter().flat_map(|form| std::iter::repeat(form).zip(suppositions))
    {
        let spellings: Vec<_> =
            fields.iter().filter_map(|to_fix| to_fix.in_form(form, supposed)).collect();
        let places: IndexSet<_> = spellings.iter().map(Spelling::place).collect();
        for place in &places {
            let here = spellings.iter().filter(|spelling| spelling.place() == *place);
            let Some(text) = snippet::write(form, action, here) else { continue };
            let comment = place.as_ref().map(|place| format!("# {place}:\n")).unwrap_or_default();
            let its_forms = sections.entry(comment + &text).or_default();
            if its_forms.last().is_none_or(|last| !std::ptr::eq(*last, form)) {
                its_forms.push(form);
            }
        }
    }
    let section = |(text, its_forms): (&String, &Vec<&Form>)| match its_forms[..] {
        [Form { label: Some(label), .. }] => format!("# {label}\n{text}"),
        _ => text.clone(),
    };
    let (between, language) = match forms.first()?.syntax {
        Syntax::Hcl => ("\n\n", "hcl"),
        Syntax::Yaml => ("\n---\n", "yaml"),
    };
    let text = sections.iter().map(section).collect::<Vec<_>>().join(between);
    (!text.is_empty()).then_some((text, language))
}

fn name_of(how: Ignoring) -> &'static str {
    match how {
        Ignoring::Lifecycle => "ignore_changes",
        Ignoring::InitProvider => "spec.initProvider",
        Ignoring::Options => "ignoreChanges",
    }
}

/// Each client ignores a field in the same place where it guards against deletion.
fn what_to_keep(how: Ignoring) -> &'static str {
    match how {
        Ignoring::Lifecycle => "If there is a lifecycle block, add to it, and keep what it has.",
        Ignoring::Options => "If the resource has options, add to them, and keep what they have.",
        Ignoring::InitProvider => {
            "Take the field out of spec.forProvider. So that it is not copied back, take \
             LateInitialize out of spec.managementPolicies, and keep the others. If the object has no \
             such list, or has \"*\", list Observe, Create and Update. Add Delete only if deleting the \
             object should delete the resource in Azure, as it overrides deletionPolicy: Orphan."
        }
    }
}

fn listed(names: IndexSet<String>) -> String {
    let mut names = Vec::from_iter(names);
    if names.len() > MOST_NAMES {
        let rest = names.split_off(MOST_NAMES - 1);
        names.push(format!("{} more", rest.len()));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// What Azure holds or, where its field is not known, what the plan has read.
fn as_read(suspect: &Suspect) -> Option<&Value> {
    let planned = suspect.planned.as_ref().filter(|_| suspect.is_unjoined());
    planned.map(|attribute| &attribute.before).or(suspect.held.as_ref())
}

/// It is there to be copied, so it lacks what only Azure sets.
fn what_is_held(value: &Value, path: &Path, profile: &Profile) -> Option<String> {
    let text = spelling::writable(spelling::sorted(value.clone()), path, profile).to_string();
    (text.len() <= LONGEST_VALUE && !has_marker(&text)).then(|| format!("Azure holds {text}."))
}

fn order_of(list: Option<&Value>) -> String {
    let members = list.and_then(Value::as_array).into_iter().flatten();
    let mut names: Vec<_> = members
        .map(|it| spelling::sorted(it.get("name").unwrap_or(it).clone()).to_string())
        .collect();
    if names.len() > MOST_NAMES {
        names.splice(MOST_NAMES.., ["and so on, as `armtap show` has it".to_owned()]);
    }
    without_markers(&names.join(", ")).into_owned()
}
