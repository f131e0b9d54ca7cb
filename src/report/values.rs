//! Values in the room that there is for them. An ellipsis stands wherever something is cut.

use foldhash::HashMap;
use indexmap::IndexSet;
use serde_json::Value;

use crate::redact::without_markers;

/// How much of what two texts share is kept before the place where they part.
const LEAD: usize = 16;

/// A value in at most `width` characters. `None` is absence.
pub fn brief(value: Option<&Value>, width: usize) -> String {
    let text = match value {
        None => return "(absent)".into(),
        // A long list of members is known by their names.
        Some(list @ Value::Array(members))
            if list.to_string().len() > width
                && members.iter().all(|member| member["name"].is_string()) =>
        {
            format!(
                "[{}]",
                members
                    .iter()
                    .filter_map(|member| Some(format!("{}…", member["name"].as_str()?)))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Some(value) => value.to_string(),
    };
    shorten(&without_markers(&text), width)
}

pub(super) fn shorten(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        text.to_owned()
    } else {
        text.chars().take(width - 1).chain(['…']).collect()
    }
}

/// Values of one field, each in about `width` characters. What they share is cut first.
pub(super) fn told_apart(values: &[Option<&Value>], width: usize) -> Vec<String> {
    let present: Vec<&Value> = values.iter().flatten().copied().collect();
    let texts: Vec<_> = present.iter().map(|value| brief(Some(value), usize::MAX)).collect();
    if texts.iter().all(|text| text.chars().count() <= width)
        || texts.iter().all(|it| *it == texts[0])
    {
        return values.iter().map(|value| brief(*value, width)).collect();
    }
    let cut = reordered(&present, width).or_else(|| own_members(&present, width));
    let mut cut = cut.unwrap_or_else(|| from_parting(&texts, width)).into_iter();
    values
        .iter()
        .map(|value| value.and_then(|_| cut.next()).unwrap_or_else(|| brief(None, width)))
        .collect()
}

/// Of lists whose members stand in different orders: their names.
fn reordered(values: &[&Value], width: usize) -> Option<Vec<String>> {
    fn name(member: &Value) -> Option<&str> {
        member["name"].as_str().or_else(|| member["id"].as_str()?.rsplit('/').next())
    }
    let lists = values.iter().map(|value| value.as_array()?.iter().map(name).collect());
    let lists: Vec<IndexSet<_>> = lists.collect::<Option<_>>()?;
    let is_in_order = |list: &IndexSet<&str>| {
        lists[0].iter().filter_map(|name| list.get_index_of(name)).is_sorted()
    };
    let text = |list: &IndexSet<&str>| {
        without_markers(&format!("[{}]", Vec::from_iter(list.iter().copied()).join(", ")))
            .to_string()
    };
    (!lists.iter().all(is_in_order))
        .then(|| from_parting(&lists.iter().map(text).collect::<Vec<_>>(), width))
}

/// Of lists that differ in their members: those that are not in all.
fn own_members(values: &[&Value], width: usize) -> Option<Vec<String>> {
    let texts = |value: &&Value| {
        Some(value.as_array()?.iter().map(|it| brief(Some(it), usize::MAX)).collect())
    };
    let lists: Vec<Vec<String>> = values.iter().map(texts).collect::<Option<_>>()?;
    let mut seen = HashMap::<&str, usize>::default();
    for (at, list) in lists.iter().enumerate() {
        for member in list {
            let count = seen.entry(member).or_default();
            *count += usize::from(*count == at);
        }
    }
    let is_own = |member: &&String| seen[member.as_str()] < lists.len();
    let own: Vec<Vec<_>> =
        lists.iter().map(|list| list.iter().filter(is_own).cloned().collect()).collect();
    let joined: Vec<_> = own.iter().map(|members| members.join(", ")).collect();
    let shown = from_parting(&joined, width).into_iter().zip(lists.iter().zip(&own));
    let line = |(text, (list, own)): (String, (&Vec<_>, &Vec<_>))| match list.len() - own.len() {
        0 => format!("[{text}]"),
        shared if own.is_empty() => format!("[… {shared} in common]"),
        shared => format!("[{text}, … {shared} in common]"),
    };
    joined.iter().any(|text| *text != joined[0]).then(|| shown.map(line).collect())
}

/// Each text, from shortly before the place where they first differ.
fn from_parting(texts: &[String], width: usize) -> Vec<String> {
    let shared =
        |a: &String, b: &String| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let others = texts.iter().filter(|text| !text.is_empty());
    let parting = others.clone().zip(others.skip(1)).map(|(a, b)| shared(a, b)).min().unwrap_or(0);
    let is_in_sight = parting + LEAD < width || texts.iter().all(|it| it.chars().count() <= width);
    let cut = |text: &String| match parting.saturating_sub(LEAD) {
        start if start == 0 || is_in_sight || text.is_empty() => shorten(text, width),
        start => {
            shorten(&['…'].into_iter().chain(text.chars().skip(start)).collect::<String>(), width)
        }
    };
    texts.iter().map(cut).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ranges(last: &[&str]) -> Value {
        (0..200)
            .map(|n| format!("10.0.{n}.0/24"))
            .chain(last.iter().map(|it| it.to_string()))
            .collect()
    }

    #[test]
    fn long_lists_show_the_members_that_they_do_not_share() {
        let short = ranges(&[]);
        let long = ranges(&["192.0.2.7/32"]);
        assert_eq!(
            told_apart(&[Some(&short), None, Some(&long)], 60),
            ["[… 200 in common]", "(absent)", r#"["192.0.2.7/32", … 200 in common]"#]
        );
    }

    #[test]
    fn long_texts_members_and_orders_show_where_they_part() {
        let text = |end: &str| json!(format!("{}{end}", "é".repeat(500)));
        let rule = |port: u16| json!([{"id": 1}, {"note": "x".repeat(500), "port": port}]);
        let pairs = [
            (text("one"), text("two"), ["one", "two"]),
            (rule(22), rule(443), [":22}", ":443}"]),
            (ranges(&["a", "b"]), ranges(&["b", "a"]), [r#""a","b""#, r#""b","a""#]),
        ];
        for (old, new, expected) in pairs {
            for (shown, part) in told_apart(&[Some(&old), Some(&new)], 60).iter().zip(expected) {
                assert!(
                    shown.contains(part) && shown.contains('…') && shown.chars().count() < 90,
                    "{shown}"
                );
            }
        }
    }

    #[test]
    fn lists_in_another_order_show_their_members_names() {
        let pools =
            |names: [&str; 3], size: &str| json!(names.map(|it| json!({"name": it, "size": size})));
        let sent = pools(["web", "gpu", "batch"], "small");
        let held = pools(["batch", "gpu", "web"], "Small");
        assert_eq!(
            told_apart(&[Some(&sent), Some(&held)], 60),
            ["[web, gpu, batch]", "[batch, gpu, web]"]
        );
    }

    #[test]
    fn short_values_are_whole() {
        let old = json!(["a", "b"]);
        let new = json!(["a"]);
        assert_eq!(told_apart(&[Some(&old), Some(&new)], 60), [r#"["a","b"]"#, r#"["a"]"#]);
    }
}
