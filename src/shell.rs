//! Text that a user pastes into a shell, or has one evaluate.

use std::borrow::Cow;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Shell {
    #[value(aliases = ["bash", "zsh"])]
    Sh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
}

impl Shell {
    /// The one that this system's users have, unless they say otherwise.
    pub const NATIVE: Self = if cfg!(windows) { Self::Powershell } else { Self::Sh };

    pub fn from_env() -> Self {
        match clap_complete::Shell::from_env() {
            Some(clap_complete::Shell::Fish) => Self::Fish,
            Some(clap_complete::Shell::PowerShell) => Self::Powershell,
            _ => Self::Sh,
        }
    }

    /// What a code block in this shell is marked as.
    pub fn language(self) -> &'static str {
        match self {
            Self::Sh => "sh",
            Self::Fish => "fish",
            Self::Powershell => "powershell",
        }
    }

    /// The command that points this shell at a running `serve`, with further arguments for `env`.
    pub fn use_of_env(self, arguments: &str) -> String {
        match self {
            Self::Sh => format!(r#"eval "$(armtap env{arguments})""#),
            Self::Fish => format!("armtap env{arguments} | source"),
            Self::Powershell => {
                format!("armtap env{arguments} --shell powershell | Invoke-Expression")
            }
        }
    }

    /// To be added to a command, so with a space before it.
    pub fn argument(self, text: &str) -> String {
        match self {
            Self::Powershell => format!(" {}", for_powershell(text)),
            // Only a NUL cannot be quoted, and no path has one.
            _ => format!(" {}", shlex::try_quote(text).unwrap_or_default()),
        }
    }

    /// Lines that set these variables, for the shell and for what it starts.
    pub fn assignments(self, variables: &[(String, String)]) -> Result<String, shlex::QuoteError> {
        // Scripts pick values out of these lines, so even a plain one has its quotes.
        let quote = |value: &str| {
            shlex::try_quote(value)
                .map(|it| if it == value { format!("'{it}'") } else { it.into() })
        };
        let assign = |(name, value): &(String, String)| {
            Ok(match self {
                Self::Sh => format!("export {name}={}\n", quote(value)?),
                Self::Fish => format!("set -gx {name} {};\n", quote(value)?),
                Self::Powershell => format!("$env:{name} = {}\n", for_powershell(value)),
            })
        };
        variables.iter().map(assign).collect()
    }

    /// A name from the wire, as one argument of `az`. `None` if no quoting would keep it as it is.
    pub fn az_argument(self, name: &str) -> Option<Cow<'_, str>> {
        if self != Self::Powershell {
            return shlex::try_quote(name).ok();
        }
        // On Windows az is a batch file, so cmd reads the line again, and would expand `%` even
        // between quotes. These are all the characters that Azure allows in a group's name, and
        // the slashes of an id.
        let is_allowed = |it: char| it.is_alphanumeric() || "-_.()/".contains(it);
        name.chars().all(is_allowed).then(|| match name.contains(['(', ')']) {
            true => format!("'\"{name}\"'").into(),
            false => format!("'{name}'").into(),
        })
    }
}

fn for_powershell(text: &str) -> String {
    // It takes typographic quotes for plain ones.
    let doubled = |text: String, quote| text.replace(quote, &format!("{quote}{quote}"));
    format!("'{}'", ['\'', '‘', '’', '‚', '‛'].into_iter().fold(text.to_owned(), doubled))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_argument_or_is_not_printed() {
        for (name, sh, powershell) in [
            ("rg-1", "rg-1", Some("'rg-1'")),
            ("rg(eu)", "'rg(eu)'", Some(r#"'"rg(eu)"'"#)),
            ("a&calc", "'a&calc'", None),
            ("%PATH%", "'%PATH%'", None),
            ("a’;b", "'a’;b'", None),
        ] {
            assert_eq!(Shell::Sh.az_argument(name).as_deref(), Some(sh));
            assert_eq!(Shell::Powershell.az_argument(name).as_deref(), powershell);
        }
    }

    #[test]
    fn a_variables_value_is_always_between_quotes() {
        let variables = ["http://p:1", "a,b", ""].map(|value| ("A".into(), value.into()));
        let lines = Shell::Sh.assignments(&variables);
        assert_eq!(lines.as_deref(), Ok("export A='http://p:1'\nexport A='a,b'\nexport A=''\n"));
    }

    #[test]
    fn powershell_gets_each_kind_of_quote_doubled() {
        let variables = [("A".into(), r"C:\it's ‘$x’".into())];
        let lines = Shell::Powershell.assignments(&variables);
        assert_eq!(lines.as_deref(), Ok("$env:A = 'C:\\it''s ‘‘$x’’'\n"));
    }
}
