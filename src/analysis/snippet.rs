//! Writes one setting as HCL or YAML.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Hcl,
    Yaml,
}

impl Language {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hcl => "hcl",
            Self::Yaml => "yaml",
        }
    }

    /// JSON is a value in both languages, once HCL's templates are escaped.
    fn literal(self, value: &Value) -> String {
        let json =
            if value.to_string().len() > 50 { format!("{value:#}") } else { value.to_string() };
        match self {
            Self::Hcl => json.replace("${", "$${").replace("%{", "%%{"),
            Self::Yaml => json,
        }
    }
}

/// A setting in a client's configuration.
pub(super) struct Field {
    /// With a dot after each block that it lies in.
    pub name: String,
    pub language: Language,
    /// The user writes its value as ARM has it.
    pub is_verbatim: bool,
}

impl Field {
    /// Sets the field or, if it is a map, its `entry`.
    pub fn set(&self, entry: Option<&str>, value: &Value) -> String {
        let (language, entry) =
            (self.language, entry.map(|key| self.language.literal(&key.into())));
        let mut names: Vec<&str> = self.name.split('.').chain(entry.as_deref()).collect();
        let last = names.pop().unwrap_or_default();
        let indent = |depth: usize| "  ".repeat(depth);
        let mut lines: Vec<String> = Vec::new();
        for (depth, name) in names.iter().enumerate() {
            lines.push(match language {
                Language::Yaml => format!("{}{name}:", indent(depth)),
                Language::Hcl if entry.is_some() && depth + 1 == names.len() => {
                    format!("{}{name} = {{", indent(depth))
                }
                Language::Hcl => format!("{}{name} {{", indent(depth)),
            });
        }
        let sign = if language == Language::Hcl { " =" } else { ":" };
        let assignment = format!("{last}{sign} {}", language.literal(value));
        lines.extend(assignment.lines().enumerate().map(|(at, line)| {
            // YAML wants the rest of a value indented further than its key.
            indent(names.len() + usize::from(at > 0 && language == Language::Yaml)) + line
        }));
        if language == Language::Hcl {
            lines.extend((0..names.len()).rev().map(|depth| indent(depth) + "}"));
        }
        lines.join("\n")
    }

    /// Leaves the field to somebody else once the resource exists, if the client has a way to.
    pub fn ignore(&self, entry: Option<&str>, first_value: Option<&Value>) -> Option<String> {
        if self.language == Language::Hcl {
            let key = entry
                .map(|key| format!("[{}]", self.language.literal(&key.into())))
                .unwrap_or_default();
            return Some(format!(
                "lifecycle {{\n  ignore_changes = [{}{key}]\n}}",
                self.name.replace('.', "[0].")
            ));
        }
        let name = format!("spec.initProvider.{}", self.name.strip_prefix("spec.forProvider.")?);
        let moved = Self { name, ..*self }.set(entry, first_value.filter(|_| self.is_verbatim)?);
        let policies = r#"  managementPolicies: ["Observe", "Create", "Update", "Delete"]"#;
        Some(format!(
            "# Move it here from forProvider; without LateInitialize it is not copied back.\n{moved}\n{policies}"
        ))
    }
}
