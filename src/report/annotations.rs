//! Findings for a CI system to show beside the code: GitHub's workflow commands, and SARIF 2.1.0.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::terminal::inert;
use super::{Report, text};
use crate::analysis::{Definition, Finding, Fix, RuleName, Severity};
use crate::plan::edit::Replacement;

const ESCAPED_IN_A_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// Not a rule, but SARIF wants an id for it.
const DESTRUCTION: &str = "planned-destruction";

struct Annotation<'a> {
    rule: &'a str,
    severity: Severity,
    title: String,
    text: String,
    definition: Option<&'a Definition>,
    /// What it is about, in the same words from run to run.
    subject: &'a str,
    fix: Option<&'a Fix>,
}

/// Each active finding that stands alone, and each resource that the plan destroys.
fn annotations(report: &Report) -> Vec<Annotation<'_>> {
    let active = report.grouped().into_iter().filter(|(finding, _)| finding.active);
    let found = active.map(|(finding, symptoms): (&Finding, _)| Annotation {
        rule: finding.rule.as_str(),
        severity: finding.severity,
        title: finding.title.clone(),
        text: anstream::adapter::strip_str(&text::finding(finding, &symptoms)).to_string(),
        definition: finding.client.as_ref(),
        subject: finding.target(),
        fix: finding.fix.as_ref(),
    });
    let destroyed = report.plan.iter().flatten().filter(|change| change.action.destroys());
    let destroyed = destroyed.map(|change| Annotation {
        rule: DESTRUCTION,
        severity: Severity::Warning,
        title: "the plan destroys a resource".into(),
        text: inert(&format!("{}: the plan {}", change.definition.address, change.loss())),
        definition: Some(&change.definition),
        subject: &change.definition.address,
        fix: None,
    });
    found.chain(destroyed).collect()
}

impl Annotation<'_> {
    /// `locate` gives a file's path from the root of its repository.
    fn block(&self, locate: &dyn Fn(&str) -> String) -> Option<(String, usize)> {
        let definition = self.definition?;
        definition.file.as_deref().map(locate).zip(definition.line)
    }
}

pub fn github(report: &Report, locate: &dyn Fn(&str) -> String) -> String {
    let data = |text: &str| text.trim_end().replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(&inert(text)).replace(':', "%3A").replace(',', "%2C");
    let command = |it: Annotation| {
        let level =
            if it.severity == Severity::Note { "notice".into() } else { it.severity.to_string() };
        let block =
            it.block(locate).map(|(file, line)| format!("file={},line={line},", property(&file)));
        let title = property(&format!("armtap {}: {}", it.rule, it.title));
        format!("::{level} {}title={title}::{}\n", block.unwrap_or_default(), data(&it.text))
    };
    let caveats = report.caveats().into_iter().map(|it| format!("::warning title=armtap::{it}\n"));
    annotations(report).into_iter().map(command).chain(caveats).collect::<String>()
        + &inert(&report.verdict())
        + &report.offer_to_fix().map(|offer| format!(" {offer}")).unwrap_or_default()
        + "\n"
}

/// In SARIF, brackets make a link, and braces a placeholder.
fn in_a_message(text: &str) -> String {
    let escapes = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")];
    escapes.into_iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

fn sarif_fix(fix: &Fix, uri: &str) -> Option<Value> {
    let Replacement { start, end, text } = fix.replacement.as_ref()?;
    let region =
        json!({"startLine": start.0, "startColumn": start.1, "endLine": end.0, "endColumn": end.1});
    Some(json!({
        "description": {"text": in_a_message(&inert(&fix.advice))},
        "artifactChanges": [{
            "artifactLocation": {"uri": uri},
            "replacements": [{"deletedRegion": region, "insertedContent": {"text": text.as_ref()?}}],
        }],
    }))
}

pub fn sarif(report: &Report, locate: &dyn Fn(&str) -> String) -> Value {
    let rules = RuleName::all().map(|rule| {
        let gist = rule.page().split("\n\n").nth(1).unwrap_or_default().replace('\n', " ");
        json!({"id": rule.as_str(), "shortDescription": {"text": gist}, "help": {"text": rule.page(), "markdown": rule.page()}})
    });
    let destruction =
        json!({"id": DESTRUCTION, "shortDescription": {"text": "The plan destroys a resource."}});
    let result = |it: Annotation| {
        // Code scanning refuses a result that has no file, so the resource stands in for one.
        let (file, line) =
            it.block(locate).unwrap_or_else(|| (it.subject.trim_start_matches('/').into(), 1));
        let uri = utf8_percent_encode(&file, ESCAPED_IN_A_URI).to_string();
        let name = it.definition.map_or(it.subject, |definition| &definition.address);
        let mut result = json!({
            "ruleId": it.rule,
            "level": it.severity,
            "message": {"text": in_a_message(it.text.trim_end())},
            "locations": [{
                "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}},
                "logicalLocations": [{"fullyQualifiedName": name, "kind": "resource"}],
            }],
            "partialFingerprints": {"subject/v1": format!("{} {}", it.rule, it.subject.to_lowercase())},
        });
        if let Some(fix) = it.fix.and_then(|fix| sarif_fix(fix, &uri)) {
            result["fixes"] = json!([fix]);
        }
        result
    };
    let remarks =
        report.caveats().into_iter().map(|it| ("warning", it)).chain([("note", report.verdict())]);
    let remarks: Value = remarks
        .map(|(level, text)| json!({"level": level, "message": {"text": in_a_message(&text)}}))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "armtap", "version": env!("CARGO_PKG_VERSION"), "rules": rules.chain([destruction]).collect::<Value>()}},
            "columnKind": "utf16CodeUnits",
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": remarks}],
            "results": annotations(report).into_iter().map(result).collect::<Value>(),
        }],
    })
}
