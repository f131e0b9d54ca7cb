//! The arguments of `terraform plan` and `terraform apply`, and which of armtap's steps gets each.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Terraform puts the words of these before a command's own. armtap does that itself.
pub const VARIABLES: [&str; 3] = ["TF_CLI_ARGS", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply"];

/// Which commands take an option.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// armtap acts on it, and passes it to none.
    Own,
    /// It is for a wrapper such as Terragrunt, and goes to all.
    Wrapper,
    Variable,
    Planning,
    /// It asks for something once, so the plan after the apply does not get it.
    PlanningOnce,
    PlanningAndApplying,
    Applying,
}

/// With an `=` after those that take a value. Any other with one dash is for planning.
const OPTIONS: [(Kind, &str); 7] = [
    (Kind::Own, "auto-approve chdir= detailed-exitcode out="),
    (Kind::Wrapper, "no-color"),
    (Kind::Variable, "var= var-file="),
    (
        Kind::Planning,
        "destroy exclude= exclude-file= generate-config-out= refresh-only target= target-file=",
    ),
    (Kind::PlanningOnce, "invoke= refresh replace="),
    (
        Kind::PlanningAndApplying,
        "compact-warnings concise consolidate-errors consolidate-warnings deprecation= input lock \
         lock-timeout= parallelism= state=",
    ),
    (Kind::Applying, "backup= json show-sensitive state-out="),
];

/// Terragrunt's options that take no value, besides those that start with `no-`.
const SWITCHES: &str = "all backend-bootstrap backend-require-bootstrap debug \
    dependency-fetch-output-from-state destroy-dependencies-check disable-bucket-update \
    experiment-mode fail-fast forward-tf-stdout graph inputs-debug log-disable log-show-abs-paths \
    non-interactive provider-cache source-update strict-mode summary-disable tf-forward-stdout \
    use-partial-parse-config-cache";

#[derive(Clone)]
struct Argument {
    kind: Kind,
    name: String,
    value: Option<OsString>,
    /// As the user gave it.
    words: Vec<OsString>,
}

#[derive(Clone)]
pub struct Arguments {
    options: Vec<Argument>,
    /// What is no option. For `apply`, that is a saved plan.
    pub operands: Vec<OsString>,
}

impl Arguments {
    /// `verb` is `plan` or `apply`.
    pub fn of(verb: &str, given: &[OsString]) -> Result<Self, String> {
        let mut words = Vec::new();
        for name in [VARIABLES[0].to_owned(), format!("{}_{verb}", VARIABLES[0])] {
            let implied = shlex::split(&std::env::var(&name).unwrap_or_default());
            words.extend(
                implied
                    .ok_or(format!("{name} has a quote that is not closed"))?
                    .into_iter()
                    .map(OsString::from),
            );
        }
        let arguments = Self::sort(words.into_iter().chain(given.iter().cloned()));
        if arguments.switch("all").or(arguments.switch("graph")) == Some(true) {
            return Err("armtap takes one Terragrunt unit at a time; run it for each".into());
        }
        Ok(arguments)
    }

    fn sort(mut words: impl Iterator<Item = OsString>) -> Self {
        let mut sorted = Self { options: Vec::new(), operands: Vec::new() };
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            if !text.starts_with('-') {
                sorted.operands.push(word);
                continue;
            }
            let option = text.trim_start_matches('-');
            let (name, value) =
                option.split_once('=').map_or((option, None), |(name, it)| (name, Some(it)));
            let name = name.trim_start_matches("terragrunt-");
            let (kind, takes_value) = classify(name, text.starts_with("--"));
            let next = if takes_value && value.is_none() { words.next() } else { None };
            sorted.options.push(Argument {
                kind,
                name: name.to_owned(),
                value: value.map(OsString::from).or(next.clone()),
                words: [word].into_iter().chain(next).collect(),
            });
        }
        sorted
    }

    /// The options of these kinds, in the user's order.
    pub fn words(&self, kinds: &[Kind]) -> Vec<OsString> {
        let options = self.options.iter().filter(|it| kinds.contains(&it.kind));
        options.flat_map(|it| it.words.clone()).collect()
    }

    /// Each `-var` and `-var-file`, by that name and with its value.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        let options = self.options.iter().filter(|it| it.kind == Kind::Variable);
        options.filter_map(|it| Some((&*it.name, it.value.as_deref()?)))
    }

    /// Whether the plan leaves resources out. Not every version says so in the plan.
    pub fn is_targeted(&self) -> bool {
        self.options
            .iter()
            .any(|it| it.name.starts_with("target") || it.name.starts_with("exclude"))
    }

    fn last(&self, name: &str) -> Option<&Argument> {
        self.options.iter().rfind(|it| it.name == name)
    }

    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.last(name)?.value.as_deref()
    }

    /// The value of a boolean option such as `-refresh`, if the user gives it.
    pub fn switch(&self, name: &str) -> Option<bool> {
        let is_on =
            |value: &OsString| ["1", "t", "true"].iter().any(|on| value.eq_ignore_ascii_case(on));
        Some(self.last(name)?.value.as_ref().is_none_or(is_on))
    }

    /// Where the root module is.
    pub fn folder(&self) -> PathBuf {
        self.value("chdir").or(self.value("working-dir")).unwrap_or_default().into()
    }

    /// Whether Terraform may prompt.
    pub fn has_input(&self) -> bool {
        let variable = std::env::var("TF_INPUT").unwrap_or_default().to_lowercase();
        self.switch("input") != Some(false) && !["0", "f", "false"].contains(&&*variable)
    }
}

/// An option's kind, and whether it takes a value.
fn classify(name: &str, has_two_dashes: bool) -> (Kind, bool) {
    for (kind, names) in OPTIONS {
        if let Some(known) = names.split_whitespace().find(|it| it.trim_end_matches('=') == name) {
            return (kind, known.ends_with('='));
        }
    }
    let is_switch = name.starts_with("no-") || SWITCHES.split_whitespace().any(|it| it == name);
    if has_two_dashes { (Kind::Wrapper, !is_switch) } else { (Kind::Planning, false) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(line: &str) -> Arguments {
        Arguments::sort(line.split(' ').map(OsString::from))
    }

    #[test]
    fn only_a_word_that_no_option_takes_is_a_saved_plan() {
        for line in
            ["-var a=b -lock tfplan", "--non-interactive tfplan", "--working-dir unit tfplan"]
        {
            assert_eq!(sorted(line).operands, ["tfplan"], "{line}");
        }
        for line in ["-var-file tfplan", "--replace tfplan", "--terragrunt-config tfplan"] {
            assert_eq!(sorted(line).operands, [""; 0], "{line}");
        }
    }

    #[test]
    fn an_option_keeps_its_words_and_the_last_one_counts() {
        let arguments = sorted("-var -lock=x --replace=a.b -lock=false -refresh=0 -refresh -novel");
        assert_eq!(
            arguments.words(&[Kind::Variable, Kind::Planning]),
            ["-var", "-lock=x", "-novel"]
        );
        assert_eq!(arguments.value("replace").unwrap(), "a.b");
        let switches = ["lock", "refresh", "destroy"].map(|name| arguments.switch(name));
        assert_eq!(switches, [Some(false), Some(true), None]);
    }
}
