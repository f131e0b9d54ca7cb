//! The hosts that serve ARM. Nothing else is decrypted.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Url;

pub const ARM_HOSTS: [&str; 5] = [
    "management.azure.com",
    "management.usgovcloudapi.net",
    "management.chinacloudapi.cn",
    "management.sovcloud-api.fr",
    "management.sovcloud-api.de",
];

pub const LOGIN_HOSTS: [&str; 8] = [
    "login.microsoftonline.com",
    "login.microsoft.com",
    "login.windows.net",
    "login.microsoftonline.us",
    "login.chinacloudapi.cn",
    "login.partner.microsoftonline.cn",
    "login.sovcloud-identity.fr",
    "login.sovcloud-identity.de",
];

/// A further ARM host, such as an Azure Stack's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ArmHost(String);

impl ArmHost {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ArmHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let host = canonical(text.trim());
        // A CA that may vouch for a name may vouch for all that lies under it.
        let covers = |login: &&str| is_under(login, &host);
        if !host.split('.').all(is_label)
            || !host.contains('.')
            || host.parse::<std::net::IpAddr>().is_ok()
        {
            Err(format!("`{text}` is not a host name such as management.local.azurestack.external"))
        } else if LOGIN_HOSTS.iter().any(covers) {
            Err(format!("`{text}` is for signing in, which armtap never decrypts"))
        } else {
            Ok(Self(host))
        }
    }
}

impl TryFrom<String> for ArmHost {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

fn is_label(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Whether `host` is `domain`, or a name in it.
pub fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// For a file, which does not say which hosts its cloud has.
pub fn looks_like_arm(url: Url) -> bool {
    let mut segments = url.segments();
    is_arm(url.host)
        || segments.next().is_some_and(|first| first.eq_ignore_ascii_case("subscriptions"))
            && segments.next().is_some_and(|id| id.len() == 36)
            && url.parameters().any(|(name, _)| name == "api-version")
}

/// A host name as it is compared: in lower case, without a final dot or IPv6 brackets.
pub fn canonical(host: &str) -> String {
    host.trim_end_matches('.').trim_matches(['[', ']']).to_ascii_lowercase()
}

/// Whether `host` is an ARM host, or one of its `{region}.` forms.
pub fn is_arm(host: &str) -> bool {
    let known = |name: &str| ARM_HOSTS.iter().any(|arm| arm.eq_ignore_ascii_case(name));
    let host = host.trim_end_matches('.');
    known(host)
        || host.split_once('.').is_some_and(|(region, rest)| is_label(region) && known(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_further_host_is_a_name_and_never_one_for_signing_in() {
        assert_eq!("ARM.Stack.example.".parse::<ArmHost>().unwrap().as_str(), "arm.stack.example");
        let bad = [
            "com",
            "10.0.0.1",
            "https://a.example",
            "a.example:443",
            "*.example",
            "microsoftonline.com",
            "login.windows.net",
        ];
        for text in &bad {
            assert!(text.parse::<ArmHost>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_arm_hosts_and_their_regions_count() {
        for host in ["management.azure.com", "WestUS2.Management.Azure.com.", super::ARM_HOSTS[2]] {
            assert!(is_arm(host), "{host}");
        }
        for host in ["login.microsoftonline.com", "xmanagement.azure.com", "management.azure.com.x"]
        {
            assert!(!is_arm(host), "{host}");
        }
    }
}
