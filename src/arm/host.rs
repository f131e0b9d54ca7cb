//! The hosts that serve ARM. Nothing else is decrypted.

pub const ARM_HOSTS: [&str; 4] = [
    "management.azure.com",
    "management.usgovcloudapi.net",
    "management.chinacloudapi.cn",
    "management.sovcloud-api.fr",
];

/// A host name as it is compared: in lower case, without a final dot or IPv6 brackets.
pub fn canonical(host: &str) -> String {
    host.trim_end_matches('.').trim_matches(['[', ']']).to_ascii_lowercase()
}

/// Whether `host` is an ARM host, or one of its `{region}.` forms.
pub fn is_arm(host: &str) -> bool {
    let known = |name: &str| ARM_HOSTS.iter().any(|arm| arm.eq_ignore_ascii_case(name));
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let host = host.trim_end_matches('.');
    known(host)
        || host.split_once('.').is_some_and(|(region, rest)| is_label(region) && known(rest))
}

#[cfg(test)]
mod tests {
    use super::is_arm;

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
