//! The names that are known to exist in a client whose configuration is close to ARM's document.
//! `config/facts/README.md` has the format, and where they come from.

use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schema {
    Aso,
    Pulumi,
}

impl Schema {
    /// The client's names for the steps of a path, which is given without its `properties` level.
    /// A reference takes more than one.
    pub fn names<'a>(self, resource_type: &str, path: &[&'a str]) -> Option<Vec<&'a str>> {
        let table = match self {
            Self::Aso => include_str!("../../../config/facts/aso.tsv"),
            Self::Pulumi => include_str!("../../../config/facts/pulumi.tsv"),
        };
        let rows = table.lines().filter_map(|row| {
            row.strip_prefix(resource_type)?.strip_prefix('\t')?.split_once('\t')
        });
        let mut values =
            rows.flat_map(|(block, names)| names.split(' ').map(move |name| (block, name)));
        values.find_map(|(block, name)| {
            let steps = |name: &'a str| -> Vec<_> {
                block.split_terminator('.').chain(name.split('.')).collect()
            };
            let (in_arm, own) = name.split_once('=').unwrap_or((name, name));
            let in_arm = steps(in_arm);
            let mut own = steps(own);
            if in_arm.len() < path.len() || !in_arm.iter().zip(path).all(|(a, b)| stands_for(a, b))
            {
                return None;
            }
            if in_arm.len() > path.len() {
                own.truncate(path.len());
            }
            for (name, step) in own.iter_mut().zip(path).filter(|(name, _)| **name == "*") {
                *name = step;
            }
            Some(own)
        })
    }
}

/// Pulumi has `scanInterval` for `scan-interval`.
fn stands_for(name: &str, key: &str) -> bool {
    name == "*" || name.replace('-', "").eq_ignore_ascii_case(&key.replace('-', ""))
}
