//! The roots that armtap verifies ARM against, and the variables that make a client trust armtap.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::client::{KeyShareSelection, KeyShareSelector};
use rustls::crypto::SupportedKxGroup;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::TlsError;
use super::roots::{BUNDLE_VARIABLES, USERS_ROOTS};
use crate::arm::host::{ARM_HOSTS, ArmHost};

const LOOPBACK: [&str; 4] = ["localhost", "127.0.0.1", "::1", "127.0.0.0/8"];

/// Verifies servers against the roots that the user's clients trust, and those in the `extra` files.
pub fn client_config(extra: &[PathBuf]) -> Result<ClientConfig, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(USERS_ROOTS.iter().cloned());
    for file in extra {
        let error = |problem: String| TlsError::File { file: file.clone(), problem };
        let certificates =
            CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        if roots
            .add_parsable_certificates(certificates.map_err(|problem| error(problem.to_string()))?)
            .0
            == 0
        {
            return Err(error("there is no PEM certificate in it".into()));
        }
    }
    let builder = ClientConfig::builder_with_provider(super::provider())
        .with_safe_default_protocol_versions()?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.kx_selector = &OneKeyShare;
    Ok(config)
}

/// rustls would add a post-quantum key, which makes the first message take two packets, and some
/// firewalls drop those. A server that wants such a key can ask for it.
#[derive(Debug)]
struct OneKeyShare;

impl KeyShareSelector for OneKeyShare {
    fn select_key_shares(
        &self,
        asked_for_last: Option<usize>,
        _: &[&'static dyn SupportedKxGroup],
    ) -> KeyShareSelection {
        KeyShareSelection::new().with(asked_for_last.unwrap_or(0))
    }
}

/// The roots that the user's tools trust already, and then `ca_pem`. Tunnelled hosts need the first.
pub fn bundle(ca_pem: &str) -> String {
    let mut roots = USERS_ROOTS.clone();
    roots.retain(|root| !ca_pem.contains(&to_pem(std::slice::from_ref(root))));
    to_pem(&roots) + ca_pem
}

pub(super) fn to_pem(certificates: &[CertificateDer]) -> String {
    let block = |der: &CertificateDer| {
        let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    certificates.iter().map(block).collect()
}

/// What points a client at the proxy.
pub struct ClientEnvironment<'a> {
    pub proxy_url: &'a str,
    pub bundle: &'a Path,
    /// The hosts that the user has always bypassed proxies for.
    pub no_proxy: &'a str,
    pub arm_hosts: &'a [ArmHost],
}

impl ClientEnvironment<'_> {
    pub fn users_no_proxy() -> String {
        ["NO_PROXY", "no_proxy"]
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        // With ARM among them, nothing would be seen. armtap honours those entries on its own leg.
        let hides_arm = |entry: &str| {
            let matcher = Matcher::builder().all("http://proxy").no(entry).build();
            let hosts = ARM_HOSTS
                .into_iter()
                .chain(self.arm_hosts.iter().map(ArmHost::as_str))
                .flat_map(|host| [format!("https://{host}"), format!("https://region.{host}")]);
            hosts.filter_map(|url| url.parse().ok()).any(|url| matcher.intercept(&url).is_none())
        };
        let entries = self.no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let kept = entries.filter(|entry| {
            !hides_arm(entry) && !hides_arm(entry.trim_start_matches('*').trim_end_matches(":443"))
        });
        let no_proxy = kept
            .chain(LOOPBACK)
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(",");

        let bundle = self.bundle.to_string_lossy();
        let proxy = [
            ("HTTPS_PROXY", self.proxy_url),
            ("https_proxy", self.proxy_url),
            ("NO_PROXY", &no_proxy),
            ("no_proxy", &no_proxy),
        ];
        // Node's own fetch and https look at the proxy variables only when told to.
        let all = proxy
            .into_iter()
            .chain(BUNDLE_VARIABLES.map(|name| (name, &*bundle)))
            .chain([("NODE_USE_ENV_PROXY", "1")]);
        let mut all: Vec<_> =
            all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        if cfg!(any(windows, target_os = "macos")) {
            all.push(("GODEBUG".into(), go_debug(&std::env::var("GODEBUG").unwrap_or_default())));
        }
        all
    }
}

/// On macOS and Windows, this has a program that was built with Go 1.27 or later read `SSL_CERT_FILE`,
/// whichever version its go.mod names. The user's own settings stay, and so does their choice for this one.
fn go_debug(users: &str) -> String {
    const SETTING: &str = "x509sslcertoverrideplatform=";
    match users {
        "" => format!("{SETTING}1"),
        _ if users.contains(SETTING) => users.to_owned(),
        _ => format!("{users},{SETTING}1"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_is_told_to_read_the_bundle_unless_the_user_has_said_otherwise() {
        assert_eq!(go_debug(""), "x509sslcertoverrideplatform=1");
        assert_eq!(go_debug("http2client=0"), "http2client=0,x509sslcertoverrideplatform=1");
        assert_eq!(go_debug("x509sslcertoverrideplatform=0"), "x509sslcertoverrideplatform=0");
    }

    #[test]
    fn no_proxy_keeps_the_users_entries_but_for_those_that_would_hide_arm() {
        let no_proxy =
            ".corp.example, .azure.com,*.azure.com,*,.stack.example,localhost,10.0.0.0/8";
        let arm_hosts = &["arm.stack.example".parse().unwrap()];
        let variables = ClientEnvironment {
            proxy_url: "http://p",
            bundle: Path::new("b"),
            no_proxy,
            arm_hosts,
        }
        .variables();
        assert_eq!(variables[2].1, ".corp.example,localhost,10.0.0.0/8,127.0.0.1,::1,127.0.0.0/8");
    }
}
