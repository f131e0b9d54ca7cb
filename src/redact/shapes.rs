//! Knows a secret by its shape.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::secret::{compile, is_marker};

const PUBLIC_KEY: &str =
    r"(?:ssh-rsa|ssh-ed25519|ecdsa-sha2-nistp[0-9]{3})\x20AAAA[A-Za-z0-9+/]+=*";
static LEADING_PUBLIC_KEY: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{PUBLIC_KEY}")));

/// Each alternative has one group, which is the secret. A public key, which may end like a storage
/// key, has none.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let secrets = r#"(?x)
          (-----BEGIN\ [A-Z\ ]*PRIVATE\ KEY(?s:.)*)
        | (eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)            # a JWT
        | (YXBpVmVyc2lvbjog[A-Za-z0-9+/=]{16,})                                   # a kubeconfig
        | ([A-Za-z0-9+/]{86}==)                                                   # a storage key
        | ([A-Za-z0-9_~.-]{3}[78]Q~[A-Za-z0-9_~.-]{31,34})                        # an Entra secret
        | (gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{30,})
        | ://([^/?\#@\s"]*:[^/?\#\s"]*)@                                          # user:password@
        | [?&](?i-u:sig|code|key)=([^&\s"']+)
        | (?-u:\b)(?i-u:sig)=([^&\s"']+)
        | (?i-u:accountkey|accesskey|apikey|api[_-]key|instrumentationkey|password|pwd|secret|token)
          =("[^"]*"|'[^']*'|\{[^}]*\}|[^;&\s"']+)
        | (?i-u:password|secret|token|apikey|client-key-data)"?:\ *("[^"]+")      # JSON in a string
        | (?:client-key-data|token|password):\ ([A-Za-z0-9+/=._-]{16,})
        | Bearer\ ([A-Za-z0-9._~+/=-]{20,})
        "#;
    compile(&format!("{PUBLIC_KEY}|{secrets}"))
});

pub(super) fn mask_shapes(text: &str, mask: impl Fn(&str) -> String) -> Option<String> {
    // Most clusters have a public key, and finding a match's groups is slow.
    let after_key = || LEADING_PUBLIC_KEY.find(text).map_or(text, |key| &text[key.end()..]);
    if !may_have_shape(text) || !SHAPES.is_match(after_key()) {
        return None;
    }
    let replace = |found: &Captures| {
        let (whole, start) = (&found[0], found.get_match().start());
        match found.iter().skip(1).flatten().next() {
            Some(secret) if !is_marker(secret.as_str()) => {
                let (before, after) =
                    (&whole[..secret.start() - start], &whole[secret.end() - start..]);
                format!("{before}{}{after}", mask(secret.as_str()))
            }
            _ => whole.to_owned(),
        }
    };
    let once = SHAPES.replace_all(text, replace);
    // Masking one part can make a new shape of what is around it. Then all of it goes.
    let clean =
        if SHAPES.replace_all(&once, replace) == once { once.into_owned() } else { mask(text) };
    (clean != text).then_some(clean)
}

/// Every shape has one of these in it, and most names, ids and enumerations have none.
fn may_have_shape(text: &str) -> bool {
    let bytes = text.as_bytes();
    bytes.len() >= 5
        && (memchr::memchr3(b'=', b':', b' ', bytes).is_some()
            || bytes.len() >= 24 && memchr::memchr3(b'~', b'J', b'_', bytes).is_some()
            || text.contains("YXBp"))
}
