//! Text for a terminal: coloured, 100 columns wide, and with nothing from the wire left active.
//!
//! The colours are always written. The stream that prints them drops them in a pipe.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use crate::analysis::Severity;

pub const WIDTH: usize = 100;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const FIELD: Style = AnsiColor::Cyan.on_default();

pub fn style_of(severity: Severity) -> Style {
    let colour = match severity {
        Severity::Note => AnsiColor::Blue,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Error => AnsiColor::Red,
    };
    colour.on_default().bold()
}

/// Escapes control characters, those that reverse the direction of text, and a CI runner's commands.
pub fn inert(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                _ = write!(clean, "\\u{:04x}", c as u32)
            }
            _ if c.is_control() => _ = write!(clean, "\\u{:04x}", c as u32),
            _ => clean.push(c),
        }
    }
    // A CI runner takes these for a command, wherever in a line they stand.
    if clean.contains("##") {
        return clean.replace("##[", "#\\u0023[").replace("##vso[", "#\\u0023vso[");
    }
    clean
}

#[derive(Default)]
pub struct Screen(String);

impl Screen {
    /// A paragraph that starts with `label` at `indent`, and wraps under its own first word.
    pub fn say(&mut self, indent: usize, label: (Style, &str), text: (Style, &str)) {
        let label = (label.0, inert(label.1));
        let width = textwrap::core::display_width(&label.1);
        let first = " ".repeat(indent + width);
        let rest = " ".repeat(indent + width.min(30));
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(&first)
            .subsequent_indent(&rest)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (number, line) in textwrap::wrap(&inert(text.1), options).iter().enumerate() {
            let line = if number == 0 { line.get(first.len()..).unwrap_or_default() } else { line };
            if number == 0 {
                _ = write!(self.0, "{:indent$}{}{}{:#}", "", label.0, label.1, label.0);
            }
            _ = writeln!(self.0, "{}{line}{:#}", text.0, text.0);
        }
    }

    pub fn line(&mut self, indent: usize, style: Style, text: &str) {
        self.say(indent, (PLAIN, ""), (style, text));
    }

    /// Text that is to be copied, so that wrapping would break it.
    pub fn verbatim(&mut self, indent: usize, style: Style, text: &str) {
        for line in text.lines() {
            _ = writeln!(self.0, "{:indent$}{style}{}{style:#}", "", inert(line));
        }
    }

    /// Parts with dots between them, broken only between parts where they fit.
    pub fn facts(&mut self, indent: usize, style: Style, parts: impl IntoIterator<Item = String>) {
        let mut lines: Vec<String> = Vec::new();
        for part in parts {
            match lines.last_mut() {
                Some(line) if indent + line.chars().count() + 3 + part.chars().count() <= WIDTH => {
                    _ = write!(line, " · {part}")
                }
                _ => lines.push(part),
            }
        }
        for line in &lines {
            self.line(indent, style, line);
        }
    }

    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
