//! Knows a secret by its name.
//!
//! The end of a name decides, as `azureKeyvaultSecretsProvider` and `secretName` hold no secret.

use std::sync::LazyLock;

/// What a name says of the value that stands under it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Plain,
    Secret,
    /// A text is a secret. An object, such as an `auth` block, has settings too.
    SecretIfText,
    /// Such as `certificates`: what each member carries is a secret, and its settings are not.
    Holder,
    /// It only says how what the name has before it is kept, as in `passwordBase64`.
    Form,
}

/// An ending with a `-` before it counts only as a word of its own: `DB_PASS`, but not `bypass`.
const ENDINGS: [(Meaning, &str); 5] = [
    (
        Meaning::Plain,
        "partitionkey publickey publickeys rowkey shardkey sortkey tagkey topologykey",
    ),
    (
        Meaning::Secret,
        "accesskeys accesssas apikeys authcode authorizationcode callbackurl clientkeydata \
         commandtoexecute connectionstring connectionstrings credential customdata key keytab \
         keyvalue kubeconfig passcode passphrase passwd password passwords pfx pwd sasuri sasurl \
         secret secrets securevalue serviceuri signature token userdata webhookuri webhookurl",
    ),
    (
        Meaning::SecretIfText,
        "accesscode activationcode -auth authorization authstring bearer communitystring connstr \
         connstring cookie credentials -creds -dsn encodedcertificate hmac -jwt -otp -pass -pat \
         -pin pkcs -psk -pw -salt -sas -script sharedaccesssignature -sig webhook",
    ),
    (Meaning::Holder, "certificate certificates -certs keys namedvalues tokens variables"),
    (
        Meaning::Form,
        "-b base blob bytes content contents -data -dev encoded encrypted -hash header -hex -json \
         material -new -old -pem -plain plaintext primary -prod -raw secondary string -text value",
    ),
];

/// This runs for every key of every body, so the last two letters choose what to try.
static BY_LAST_LETTERS: LazyLock<Vec<Vec<(Meaning, &str)>>> = LazyLock::new(|| {
    let mut table = vec![Vec::new(); 32 * 32];
    for (meaning, endings) in ENDINGS {
        for ending in endings.split_whitespace() {
            match *ending.trim_start_matches('-').as_bytes() {
                [.., y, z] => table[slot(y, z)].push((meaning, ending)),
                [z] => (0..32).for_each(|y| table[slot(y, z)].push((meaning, ending))),
                [] => {}
            }
        }
    }
    table
});

fn slot(y: u8, z: u8) -> usize {
    usize::from(y & 31) * 32 + usize::from(z & 31)
}

pub(super) fn is_secret_name(name: &str) -> bool {
    matches!(meaning(name), Meaning::Secret | Meaning::SecretIfText)
}

pub(super) fn meaning(name: &str) -> Meaning {
    let mut name = name.as_bytes();
    for forms in 0..3 {
        match ending(name) {
            Some((Meaning::Form, before)) => name = before,
            // Alone, `key` mostly labels a tag, a taint or a selector.
            Some((Meaning::Secret, [])) if is_bare_key(name, forms) => break,
            Some((Meaning::Secret | Meaning::SecretIfText, _)) if forms > 0 => {
                return Meaning::SecretIfText;
            }
            Some((meaning, _)) if forms == 0 => return meaning,
            _ => break,
        }
    }
    Meaning::Plain
}

/// `key1` is a storage account's, and `keyData` a public key.
fn is_bare_key(name: &[u8], forms: usize) -> bool {
    name.eq_ignore_ascii_case(b"key") || forms > 0 && name.eq_ignore_ascii_case(b"key_")
}

/// What the end of a name means, digits and punctuation aside, and what stands before it.
fn ending(name: &[u8]) -> Option<(Meaning, &[u8])> {
    let name = &name[..=name.iter().rposition(u8::is_ascii_alphabetic)?];
    let letters = || name.iter().enumerate().rev().filter(|(_, it)| it.is_ascii_alphanumeric());
    let mut last = letters().map(|(_, letter)| *letter);
    let (z, y) = (last.next()?, last.next()?);
    BY_LAST_LETTERS[slot(y, z)].iter().find_map(|&(meaning, ending)| {
        let (mut letters, mut start) = (letters(), 0);
        for wanted in ending.trim_start_matches('-').bytes().rev() {
            start = letters.next().filter(|(_, it)| it.to_ascii_lowercase() == wanted)?.0;
        }
        let starts_word = name[..start].last().is_none_or(|before| {
            !before.is_ascii_alphabetic()
                || before.is_ascii_lowercase() && name[start].is_ascii_uppercase()
        });
        (starts_word || !ending.starts_with('-')).then_some((meaning, &name[..start]))
    })
}

/// Whether a field is the substance of its object, as `value` and `certData` are.
pub(super) fn is_payload(name: &str) -> bool {
    let endings = [
        "base64",
        "blob",
        "body",
        "bytes",
        "cert",
        "certificate",
        "content",
        "contents",
        "data",
        "key",
        "pem",
        "text",
        "value",
        "values",
    ];
    endings.iter().any(|ending| ends_with(name, ending))
}

pub(super) fn ends_with(name: &str, ending: &str) -> bool {
    let start = name.len().checked_sub(ending.len());
    start.is_some_and(|at| name.as_bytes()[at..].eq_ignore_ascii_case(ending.as_bytes()))
}

pub(super) fn is_any(name: &str, names: &[&str]) -> bool {
    names.iter().any(|each| each.eq_ignore_ascii_case(name))
}
