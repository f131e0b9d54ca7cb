//! Adds, removes and moves items in a text, and keeps its comments, its layout and its line ends.

use std::ops::Range;

use super::hcl::INDENT;
use super::syntax::{Container, Item, Node};

/// A text, and the replacements to make in it. Their ranges do not overlap.
pub(super) struct Draft<'a> {
    text: &'a str,
    line_end: &'static str,
    replacements: Vec<(Range<usize>, String)>,
}

impl<'a> Draft<'a> {
    pub fn new(text: &'a str, line_end: &'static str) -> Self {
        Self { text, line_end, replacements: Vec::new() }
    }

    pub fn finish(mut self) -> String {
        self.replacements.sort_by_key(|(range, _)| (range.start, range.end));
        let mut text = self.text.to_owned();
        for (range, new) in self.replacements.into_iter().rev() {
            text.replace_range(range, &new);
        }
        text
    }

    pub fn slice(&self, range: &Range<usize>) -> &'a str {
        &self.text[range.clone()]
    }

    /// Further lines of `new` are indented as the line that it starts on.
    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let new = self.indented(new, self.indent_at(range.start));
        self.replacements.push((range, new));
    }

    fn indented(&self, new: &str, indent: &str) -> String {
        let mut lines = new.split('\n');
        let mut text = lines.next().unwrap_or_default().to_owned();
        for line in lines {
            text.extend([self.line_end, if line.is_empty() { "" } else { indent }, line]);
        }
        text
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
    }

    /// Before its line break.
    fn end_of_line(&self, at: usize) -> usize {
        self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |end| at + end)
    }

    fn indent_at(&self, at: usize) -> &'a str {
        let line = &self.text[self.line_start(at)..at];
        &line[..line.len() - line.trim_start().len()]
    }

    fn starts_line(&self, item: &Item) -> bool {
        self.text[self.line_start(item.span.start)..item.span.start].trim().is_empty()
    }

    fn after_comma(&self, item: &Item) -> usize {
        let rest = self.text[item.span.end..].trim_start_matches([' ', '\t']).strip_prefix(',');
        rest.map_or(item.span.end, |rest| self.text.len() - rest.len())
    }

    /// The rest of its line, if that is blank or a comment.
    fn tail(&self, item: &Item) -> Option<Range<usize>> {
        let tail = self.after_comma(item)..self.end_of_line(item.span.end);
        let text = self.slice(&tail).trim();
        let is_whole_comment = text.starts_with("/*") && text.ends_with("*/");
        (text.is_empty() || is_comment(text) || is_whole_comment).then_some(tail)
    }

    fn has_own_lines(&self, item: &Item) -> bool {
        self.starts_line(item) && self.tail(item).is_some()
    }

    /// Whether `terraform fmt` lines its `=` up with those of its neighbours.
    fn is_one_line_entry(&self, item: &Item) -> bool {
        !item.is_block()
            && !item.key_span.is_empty()
            && self.has_own_lines(item)
            && !self.slice(&item.span).contains('\n')
    }

    /// The white space between its key and its `=`.
    fn padding(&self, item: &Item) -> Range<usize> {
        let rest = self.text[item.key_span.end..].trim_start_matches(' ');
        item.key_span.end..self.text.len() - rest.len()
    }

    fn column_of_sign(&self, item: &Item) -> usize {
        self.text[item.span.start..self.padding(item).end].chars().count()
    }

    /// `new` is a block, `key = value`, or a member of a list.
    pub fn add(&mut self, node: &Node, new: &str) {
        let items = node.items();
        let container = node.container();
        let entry = new.split_once(" = ").filter(|(key, _)| !key.contains('\n'));
        // An attribute goes with those at the top of its block.
        let last = match container {
            Some(Container::Block) if entry.is_some() => {
                items.iter().take_while(|it| !it.is_block()).last().or(items.last())
            }
            _ => items.last(),
        };
        let open = node.span.start + 1;
        let close = node.span.end - 1;
        match last {
            Some(last) if self.has_own_lines(last) => self.add_line(node, last, new, entry),
            Some(last) if container != Some(Container::Block) => {
                self.replace(last.span.end..last.span.end, &format!(", {new}"))
            }
            None if container == Some(Container::List) => self.replace(open..open, new),
            // A block on one line can have only one attribute.
            _ => {
                let outer = self.indent_at(open);
                let old = &self.text[open..close];
                let start = if old.trim().is_empty() { "" } else { "\n" };
                let inside = self.indented(&format!("\n{start}{new}"), &format!("{outer}{INDENT}"));
                let old = match old.contains('\n') || old.trim().is_empty() {
                    true => old.trim_end().to_owned(),
                    false => format!("{}{outer}{INDENT}{}", self.line_end, old.trim()),
                };
                self.replacements
                    .push((open..close, format!("{old}{inside}{}{outer}", self.line_end)));
            }
        }
    }

    fn add_line(&mut self, node: &Node, last: &Item, new: &str, entry: Option<(&str, &str)>) {
        let is_list = node.container() == Some(Container::List);
        let has_comma = self.after_comma(last) > last.span.end;
        if is_list && !has_comma {
            self.replace(last.span.end..last.span.end, ",");
        }
        let line = match entry.filter(|_| !is_list) {
            Some((key, value)) if self.is_one_line_entry(last) && !value.contains('\n') => {
                match self.column_of_sign(last) - 1 {
                    width if key.chars().count() <= width => format!("\n{key:width$} = {value}"),
                    // Beside the others, it would move their `=` signs.
                    _ => format!("\n\n{new}"),
                }
            }
            Some(_) if !last.is_block() => format!("\n{new}"),
            _ if is_list => format!("\n{new}"),
            _ => format!("\n\n{new}"),
        };
        let line = self.indented(&line, self.indent_at(last.span.start));
        let end = self.end_of_line(last.span.end);
        self.replacements.push((end..end, line + if has_comma { "," } else { "" }));
    }

    pub fn remove(&mut self, node: &Node, item: &Item) {
        let items = node.items();
        let at = items.iter().position(|it| it.span == item.span).unwrap_or(0);
        let range = if self.has_own_lines(item) {
            self.realign_without(items, at);
            self.lines_of(item)
        } else if let Some(next) = items.get(at + 1).filter(|it| !self.starts_line(it)) {
            item.span.start..next.span.start
        } else if at > 0 && !self.starts_line(item) {
            items[at - 1].span.end..item.span.end
        } else if items.len() == 1 && !self.slice(&node.span).contains('\n') {
            node.span.start + 1..node.span.end - 1
        } else {
            item.span.start..self.after_comma(item)
        };
        self.replacements.push((range, String::new()));
    }

    /// With the blank line before them, if that would be left beside another or before a bracket.
    fn lines_of(&self, item: &Item) -> Range<usize> {
        let start = self.line_start(item.span.start);
        let end = self.text[item.span.end..]
            .find('\n')
            .map_or(self.text.len(), |it| item.span.end + it + 1);
        let above = self.line_start(start.saturating_sub(1));
        let below = self.text[end..self.end_of_line(end)].trim();
        let is_spare = self.text[above..start].trim().is_empty() && ["", "}"].contains(&below);
        (if is_spare { above } else { start })..end
    }

    /// If the entry's long key has set the column of `=` for its neighbours, they close up.
    fn realign_without(&mut self, items: &[Item], at: usize) {
        let are_neighbours = |a: &Item, b: &Item| {
            self.is_one_line_entry(a)
                && self.is_one_line_entry(b)
                && self.text[a.span.end..b.span.start].matches('\n').count() == 1
        };
        let is_it = |item: &Item| item.span == items[at].span;
        let run =
            items.chunk_by(are_neighbours).find(|run| run.iter().any(is_it)).unwrap_or_default();
        let width = |item: &Item| self.slice(&item.key_span).chars().count();
        if run.iter().any(|item| self.column_of_sign(item) != width(&items[at]) + 1) {
            return;
        }
        let others = run.iter().filter(|item| !is_it(item));
        let column = others.clone().map(width).max().unwrap_or(0) + 1;
        let paddings: Vec<_> =
            others.map(|it| (self.padding(it), " ".repeat(column - width(it)))).collect();
        self.replacements.extend(paddings);
    }

    /// Puts each of `sources` in the place of the item at its index, with any new text for it. Items
    /// that have lines of their own take their comments along.
    pub fn rearrange(&mut self, places: &[&Item], sources: Vec<(&Item, Option<String>)>) {
        let have_own_lines = places.iter().all(|item| self.has_own_lines(item));
        for (place, (source, new)) in places.iter().zip(sources) {
            let new = new.unwrap_or_else(|| self.slice(&source.span).to_owned());
            self.replacements.push((place.span.clone(), new));
            if have_own_lines {
                let tails = self.tail(place).zip(self.tail(source));
                for (to, from) in tails.into_iter().chain([(self.head(place), self.head(source))]) {
                    self.replacements.push((to, self.slice(&from).to_owned()));
                }
            }
        }
    }

    /// The lines of comment just above it.
    fn head(&self, item: &Item) -> Range<usize> {
        let end = self.line_start(item.span.start);
        let above = self.text[..end].split_inclusive('\n').rev();
        end - above.take_while(|line| is_comment(line.trim())).map(str::len).sum::<usize>()..end
    }
}

fn is_comment(text: &str) -> bool {
    text.starts_with('#') || text.starts_with("//")
}
