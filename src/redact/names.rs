//! Knows a secret by its name.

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
