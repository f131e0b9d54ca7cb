//! The arguments of `terraform plan`.

use std::ffi::OsString;

/// The user's arguments, with the few that armtap has to act on set apart.
#[derive(Default)]
pub struct Arguments {
    /// Terraform takes this only before its command.
    pub chdir: Option<OsString>,
    /// Where the user wants the plan to be kept.
    pub out: Option<OsString>,
    pub rest: Vec<OsString>,
}

impl Arguments {
    pub fn sort(words: &[OsString]) -> Self {
        let (mut sorted, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            let option = word
                .to_str()
                .filter(|it| it.starts_with('-'))
                .unwrap_or_default()
                .trim_start_matches('-');
            let (name, value) =
                option.split_once('=').map_or((option, None), |(name, it)| (name, Some(it)));
            let mut value = || value.map(OsString::from).or_else(|| words.next().cloned());
            match name {
                "chdir" => sorted.chdir = value(),
                "out" => sorted.out = value(),
                // With this, Terraform's errors would go to its standard output, which is not shown.
                "json" => {}
                _ => sorted.rest.push(word.clone()),
            }
        }
        sorted
    }
}

/// The value of a boolean option such as `-refresh`, if the user gives it: among `words`, or else
/// through the variables that Terraform puts before those.
pub fn switch(name: &str, words: &[OsString]) -> Option<bool> {
    let variables = ["TF_CLI_ARGS_plan", "TF_CLI_ARGS"].map(|it| std::env::var(it).ok());
    let implied = variables.into_iter().flatten().filter_map(|it| shlex::split(&it)).flatten();
    let given = words.iter().map(|word| word.to_string_lossy().into_owned());
    let value =
        |word: String| match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
            "" => Some(true),
            rest => Some(["1", "t", "true"].contains(&&*rest.strip_prefix('=')?.to_lowercase())),
        };
    implied.chain(given).filter_map(value).next_back()
}
