//! The page, as `serve` shows it and as one self-contained file. Its templates are in `../page`.

mod address;
mod axis;
mod card;
mod file;
mod history;
mod list;
mod live;
mod sides;
mod suspects;
mod timeline;
mod write;

use std::fmt::Display;
use std::sync::LazyLock;

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub use address::{Address, View};
pub use file::file;
pub use list::list;
pub use live::{Answer, changes, exchange, resource};

const STYLE: &str = include_str!("../page/page.css");
const SCRIPT: &str = include_str!("../page/page.js");

/// Only the page's own style and script may run, and it may talk only to where it came from.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = |text: &str| {
        STANDARD.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes()))
    };
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'",
        hash(STYLE),
        hash(SCRIPT)
    )
});

#[derive(Template)]
#[template(path = "page.html")]
pub struct Page {
    /// What it is about, if not everything.
    subject: Option<String>,
    is_live: bool,
    /// Templates have made it, so it is escaped.
    main: String,
}

impl Page {
    fn live(subject: Option<String>, main: impl Display) -> Self {
        Self { subject, is_live: true, main: main.to_string() }
    }
}

#[derive(Template)]
#[template(path = "notice.html")]
enum Notice<'a> {
    #[template(block = "sign_in")]
    SignIn { has_expired: bool, source: &'a str, onward: &'a Address },
    #[template(block = "trouble")]
    Trouble { text: &'a str },
}

/// A template passes its numbers by reference.
fn count(number: &usize, noun: &str) -> String {
    super::plural(*number as u64, noun)
}

/// `source` is what `armtap page` needs at its end, and `onward` is what was asked for.
pub fn sign_in(has_expired: bool, source: &str, onward: &Address) -> Page {
    Page {
        subject: Some("Sign in".into()),
        is_live: false,
        main: Notice::SignIn { has_expired, source, onward }.to_string(),
    }
}

pub fn trouble(text: &str) -> Page {
    Page { subject: None, is_live: false, main: Notice::Trouble { text }.to_string() }
}
