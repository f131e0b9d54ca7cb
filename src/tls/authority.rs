//! The CA: made per installation and good only for the ARM hosts, or the user's own.

use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    NameConstraints,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use x509_parser::extensions::GeneralName;

use super::TlsError;
use super::trust::to_pem;
use crate::arm::host::{self, ARM_HOSTS, ArmHost};
use crate::config::ProxyOptions;
use crate::home::{self, Home};
use crate::redact::SecretKey;

const DAY: SignedDuration = SignedDuration::from_hours(24);
const CA_DAYS: i32 = 5 * 365;
const LEAF_DAYS: i32 = 30;
const WARNING_DAYS: i32 = 60;

/// The key and the certificate share a file, so that they are made, and replaced, together.
const KEY_FILE: &str = "ca-key.pem";

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// The CA's certificate, then any that vouch for it.
    chain: Vec<CertificateDer<'static>>,
    pub expires: Timestamp,
    is_ours: bool,
    name: String,
    /// The domains that it may vouch for. With none, it may vouch for any.
    domains: Vec<String>,
}

fn params(name: &str, now: Timestamp, expires: Timestamp) -> CertificateParams {
    let date = |at: Timestamp| {
        time::OffsetDateTime::from_unix_timestamp(at.as_second())
            .unwrap_or(time::OffsetDateTime::UNIX_EPOCH)
    };
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // From yesterday, for clients whose clocks are behind.
    params.not_before = date(now - DAY);
    params.not_after = date(expires);
    params
}

/// P-256: azurerm makes a handshake for every request, and the default curve is far slower.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// A new CA's key and certificate, as PEM.
fn generate(hosts: &[&str], now: Timestamp) -> Result<String, rcgen::Error> {
    let name = format!("armtap CA {:.8}", SecretKey::random_hex());
    certify(params(&name, now, now + DAY * CA_DAYS), hosts, &new_key()?)
}

fn certify(
    mut params: CertificateParams,
    hosts: &[&str],
    key: &KeyPair,
) -> Result<String, rcgen::Error> {
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let every_address =
        [CidrSubnet::from_v4_prefix([0; 4], 0), CidrSubnet::from_v6_prefix([0; 16], 0)];
    params.name_constraints = Some(NameConstraints {
        permitted_subtrees: hosts
            .iter()
            .map(|host| GeneralSubtree::DnsName((*host).to_owned()))
            .collect(),
        excluded_subtrees: every_address.map(GeneralSubtree::IpAddress).into(),
    });
    Ok(key.serialize_pem() + &params.self_signed(key)?.pem())
}

impl Authority {
    /// A CA for `hosts` that never reaches the disk.
    pub fn throwaway(hosts: &[&str]) -> Result<Self, TlsError> {
        let pem = generate(hosts, Timestamp::now())?;
        Self::from_pem(&pem, &pem, true)
    }

    /// The user's CA if they name one, and otherwise the data directory's.
    pub fn choose(home: &Home, options: &ProxyOptions) -> Result<Self, TlsError> {
        let read = |file: &Path| {
            std::fs::read_to_string(file).map_err(|error| TlsError::File {
                file: file.to_owned(),
                problem: error.to_string(),
            })
        };
        let further: Vec<_> = options.arm_host.iter().map(ArmHost::as_str).collect();
        match (&options.ca_cert, &options.ca_key) {
            (None, None) => Self::of_home(home, &further, Timestamp::now()),
            (Some(cert), Some(key)) => {
                let authority = Self::from_pem(&read(cert)?, &read(key)?, false)?;
                let hosts = if further.is_empty() { &ARM_HOSTS[..1] } else { &further };
                hosts.iter().try_for_each(|host| authority.check(host)).map(|()| authority)
            }
            _ => Err(TlsError::Unusable("--ca-cert and --ca-key go together".into())),
        }
    }

    fn of_home(home: &Home, further: &[&str], now: Timestamp) -> Result<Self, TlsError> {
        let make = || generate(&[&ARM_HOSTS, further].concat(), now).map_err(std::io::Error::other);
        let pem = home.secret_file(KEY_FILE, make)?;
        let authority = Self::from_pem(&pem, &pem, true).map_err(|error| {
            home.error(format!("{KEY_FILE}: {error}; delete it to have a new CA made"))
        })?;
        if authority.expires <= now {
            let aside =
                home.dir().join(format!("expired-{}-{KEY_FILE}", authority.expires.strftime("%F")));
            std::fs::rename(home.dir().join(KEY_FILE), aside).map_err(|error| home.error(error))?;
            tracing::warn!(
                "the CA has expired, and a new one is being made; give clients the new `armtap ca`"
            );
            return Self::of_home(home, further, now);
        }
        let new: Vec<_> =
            further.iter().copied().filter(|it| !authority.may_vouch_for(it)).collect();
        if !new.is_empty() {
            // With the same key and name, the old certificate stays good for the old hosts.
            let hosts: Vec<_> =
                authority.domains.iter().map(String::as_str).chain(new.clone()).collect();
            let params = params(&authority.name, now, authority.expires);
            home.replace_secret_file(KEY_FILE, &certify(params, &hosts, authority.issuer.key())?)?;
            tracing::warn!(
                "the CA now vouches for {} too; give the new `armtap ca` to any client that has its own copy",
                new.join(" and ")
            );
            return Self::of_home(home, further, now);
        }
        home::publish(&home.dir().join("ca.pem"), &authority.pem())
            .map_err(|error| home.error(error))?;
        Ok(authority)
    }

    fn from_pem(certificates: &str, key: &str, is_ours: bool) -> Result<Self, TlsError> {
        let unusable = |problem: &str| TlsError::Unusable(problem.to_owned());
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(certificates.as_bytes()).map_while(Result::ok).collect();
        let first =
            chain.first().ok_or_else(|| unusable("there is no PEM certificate in its file"))?;
        let (_, parsed) = x509_parser::parse_x509_certificate(first)
            .map_err(|_| unusable("its certificate is malformed"))?;
        if !parsed.is_ca() {
            return Err(unusable(
                "its certificate is not that of a CA (basicConstraints lacks CA:TRUE)",
            ));
        }
        let expires = Timestamp::from_second(parsed.validity().not_after.timestamp())
            .unwrap_or(Timestamp::MAX);
        let name = parsed.subject().iter_common_name().find_map(|name| name.as_str().ok());
        let constraints = parsed.name_constraints().ok().flatten();
        let permitted = constraints.iter().flat_map(|it| &it.value.permitted_subtrees).flatten();
        let domains = permitted.filter_map(|subtree| match subtree.base {
            GeneralName::DNSName(domain) => {
                Some(domain.trim_start_matches('.').to_ascii_lowercase())
            }
            _ => None,
        });
        let name = name.unwrap_or_default().to_owned();
        let domains = domains.collect();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .ok()
            .and_then(|key| KeyPair::try_from(&key).ok());
        let key = key.ok_or_else(|| unusable("its key is not unencrypted PKCS #8; convert it with `openssl pkcs8 -topk8 -nocrypt`"))?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(first, key)?,
            chain,
            expires,
            is_ours,
            name,
            domains,
        })
    }

    pub fn may_vouch_for(&self, host: &str) -> bool {
        self.domains.is_empty() || self.domains.iter().any(|domain| host::is_under(host, domain))
    }

    /// Finds out now, not in the middle of an apply, whether clients will accept what this signs.
    fn check(&self, host: &str) -> Result<(), TlsError> {
        if self.expires <= Timestamp::now() {
            return Err(TlsError::Unusable(format!(
                "it expired on {}",
                self.expires.strftime("%F")
            )));
        }
        let mut roots = RootCertStore::empty();
        roots.add(self.chain[0].clone())?;
        let unusable = |error: &dyn std::fmt::Display| {
            TlsError::Unusable(format!(
                "clients would refuse what it signs for {host} ({error}); is that its key?"
            ))
        };
        let verifier =
            WebPkiServerVerifier::builder_with_provider(Arc::new(roots), super::provider())
                .build()
                .map_err(|error| unusable(&error))?;
        let name = ServerName::try_from(host).map_err(|error| unusable(&error))?;
        let (chain, _) = self.issue(host)?;
        verifier
            .verify_server_cert(&chain[0], &[], &name, &[], UnixTime::now())
            .map_err(|error| unusable(&error))?;
        Ok(())
    }

    pub fn pem(&self) -> String {
        to_pem(&self.chain)
    }

    /// A server's certificate chain and key.
    pub fn issue(
        &self,
        host: &str,
    ) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), TlsError> {
        let now = Timestamp::now();
        let mut params = params(&format!("{host:.64}"), now, now + DAY * LEAF_DAYS);
        params.subject_alt_names = vec![rcgen::SanType::DnsName(host.try_into()?)];
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13, and so az, refuses a certificate without it.
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let leaf = params.signed_by(&key, &self.issuer)?.der().clone();
        let intermediates = self.chain.iter().filter(|_| !self.is_ours).cloned();
        Ok((
            std::iter::once(leaf).chain(intermediates).collect(),
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        ))
    }

    pub fn expiry_warning(&self, now: Timestamp) -> Option<String> {
        let remedy = match self.is_ours {
            true => {
                "stop armtap, delete ca-key.pem from the data directory, start it again and give clients the new `armtap ca`"
            }
            false => "renew it, and restart armtap",
        };
        (self.expires.duration_since(now) < DAY * WARNING_DAYS).then(|| {
            format!("the CA expires on {}; before then, {remedy}", self.expires.strftime("%F"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_lasts_warns_of_its_end_and_is_then_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::new(dir.path());
        let now = Timestamp::now();
        let first = Authority::of_home(&home, &[], now).unwrap();
        assert_eq!(first.expiry_warning(now), None);
        let late = first.expires - DAY * 30;
        assert_eq!(Authority::of_home(&home, &[], late).unwrap().pem(), first.pem());
        assert!(first.expiry_warning(late).unwrap().contains("expires on"));
        assert_ne!(Authority::of_home(&home, &[], first.expires + DAY).unwrap().pem(), first.pem());
    }

    #[test]
    fn a_ca_cannot_vouch_for_hosts_that_it_was_not_made_for() {
        assert!(Authority::throwaway(&ARM_HOSTS).unwrap().check(ARM_HOSTS[0]).is_ok());
        assert!(Authority::throwaway(&["example.com"]).unwrap().check(ARM_HOSTS[0]).is_err());
    }
}
