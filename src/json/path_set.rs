//! Many paths, of which one question is asked often: whether any overlaps a given path.

use foldhash::HashMap;

use super::{Path, Step};

/// A tree of the paths' steps, so that the answer takes no longer if there are more of them.
#[derive(Default)]
pub struct PathSet {
    ends_here: bool,
    below: HashMap<Step, PathSet>,
}

/// One spelling for all the steps that match each other.
fn folded(step: &Step) -> Step {
    match step {
        Step::Key(key) => Step::Key(key.to_ascii_lowercase()),
        Step::Member(keys) => {
            Step::Member(keys.iter().map(|it| (String::new(), it.1.to_ascii_lowercase())).collect())
        }
        Step::Index(_) | Step::Any => step.clone(),
    }
}

impl PathSet {
    /// Whether one of the paths is `path`, lies under it or lies around it. It may be a pattern.
    pub fn overlaps(&self, path: &Path) -> bool {
        self.meets(&path.0)
    }

    fn meets(&self, steps: &[Step]) -> bool {
        self.ends_here
            || match steps {
                [] => !self.below.is_empty(),
                [Step::Any, rest @ ..] => self.below.values().any(|set| set.meets(rest)),
                [step, rest @ ..] => self.below.get(&folded(step)).is_some_and(|it| it.meets(rest)),
            }
    }
}

impl<'a> FromIterator<&'a Path> for PathSet {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Self {
        let mut root = Self::default();
        for path in paths {
            let steps = path.0.iter().map(folded);
            steps.fold(&mut root, |set, step| set.below.entry(step).or_default()).ends_here = true;
        }
        root
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_overlaps_what_one_of_its_paths_does() {
        let texts =
            ["", "a", "A.b", "a.B.c", "a.c", "l", "l[0]", "l[name=x].n", "l[id=X]", "l[1].n"];
        let paths = texts.map(|text| text.parse::<Path>().unwrap());
        for chosen in 0..1 << paths.len() {
            let members = paths.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1);
            let members: Vec<_> = members.map(|(_, path)| path).collect();
            let set: PathSet = members.iter().copied().collect();
            for path in paths.iter().chain([&"l[*]".parse().unwrap()]) {
                let expected = members.iter().any(|member| member.overlaps(path));
                assert_eq!(set.overlaps(path), expected, "{path} in {members:?}");
            }
        }
    }
}
