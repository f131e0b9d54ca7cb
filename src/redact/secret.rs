//! Knows a secret by its name or its shape, and replaces it with a keyed hash.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

const MARKER_PREFIX: &str = "redacted:";

/// `redacted:`, the id of the key, and the hash of the secret under that key.
static MARKER: LazyLock<Regex> = LazyLock::new(|| compile("redacted:([0-9a-f]{8}):[0-9a-f]{16}"));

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

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The per-installation key under which secrets are hashed. It is never exported.
#[derive(Clone)]
pub struct SecretKey {
    key: hmac::Key,
    id: String,
}

impl SecretKey {
    pub fn new(bytes: &[u8]) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, bytes);
        Self { id: hex::encode(&hmac::sign(&key, b"\0key id").as_ref()[..4]), key }
    }

    /// A key for reading files, which lasts as long as the process.
    pub fn ephemeral() -> Self {
        Self::new(Self::random_hex().as_bytes())
    }

    /// 256 random bits, for keys and tokens.
    pub fn random_hex() -> String {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
        hex::encode(bytes)
    }

    pub(super) fn marker(&self, secret: &str) -> String {
        let hash = hmac::sign(&self.key, secret.as_bytes());
        format!("{MARKER_PREFIX}{}:{}", self.id, hex::encode(&hash.as_ref()[..8]))
    }

    /// `text` with whatever is shaped like a secret replaced, or `None` if nothing is.
    pub(super) fn scrub(&self, text: &str) -> Option<String> {
        mask_shapes(text, |secret| self.marker(secret))
    }

    pub(super) fn scrub_in_place(&self, text: &mut String) {
        if let Some(clean) = self.scrub(text) {
            *text = clean;
        }
    }
}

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

/// Goes by the end of a name, as `azureKeyvaultSecretsProvider` and `secretName` hold no secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    let backwards = name.bytes().rev().skip_while(u8::is_ascii_digit);
    let letters =
        backwards.filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase());
    let ends_with = |suffix: &&str| letters.clone().take(suffix.len()).eq(suffix.bytes().rev());
    // This runs for every key of every body, so the last two letters choose what to try.
    let mut last = letters.clone();
    let (Some(z), Some(y)) = (last.next(), last.next()) else { return false };
    let suffixes: &[&str] = match &[y, z] {
        b"al" => &["credential"],
        b"as" => &["accesssas"],
        b"de" => &["authcode"],
        b"ds" => &["passwords"],
        b"en" => &["token"],
        b"et" => &["secret"],
        b"ey" if name.len() > 3 && !["publickey", "partitionkey"].iter().any(ends_with) => &["key"],
        b"fx" => &["pfx"],
        b"gs" => &["connectionstrings"],
        b"ig" => &["kubeconfig"],
        b"ng" => &["connectionstring"],
        b"rd" => &["password"],
        b"re" => &["signature"],
        b"ri" => &["sasuri", "webhookuri", "serviceuri"],
        b"rl" => &["sasurl", "webhookurl", "callbackurl"],
        b"se" => &["passphrase"],
        b"ta" => &["customdata", "userdata", "clientkeydata"],
        b"te" => &["commandtoexecute"],
        b"ts" => &["secrets"],
        b"ue" => &["secretvalue", "keyvalue"],
        b"wd" => &["passwd", "pwd"],
        b"ys" => &["accesskeys", "apikeys"],
        _ => &[],
    };
    suffixes.iter().any(ends_with)
}

pub fn is_marker(text: &str) -> bool {
    text.len() == MARKER_PREFIX.len() + 25 && has_marker(text)
}

pub fn has_marker(text: &str) -> bool {
    text.contains(MARKER_PREFIX) && MARKER.is_match(text)
}

/// `text` as people should see it: a hash tells them nothing.
pub fn without_markers(text: &str) -> Cow<'_, str> {
    MARKER.replace_all(text, "(secret)")
}

/// Whether a difference between two texts means anything. Hashes under different keys do not,
/// nor does a hash against text that another release, or Azure's own masking, left in clear.
pub fn comparable(a: &str, b: &str) -> bool {
    let key_of = |text: &str| MARKER.captures(text).map(|found| found[1].to_owned());
    match (has_marker(a), has_marker(b)) {
        (false, false) => true,
        (true, true) => key_of(a) == key_of(b) || without_markers(a) != without_markers(b),
        _ => a.is_empty() || b.is_empty() || a == "null" || b == "null",
    }
}
