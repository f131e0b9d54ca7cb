//! The CA, the certificates that it issues, and the roots that armtap and its clients trust.

mod authority;
mod interceptor;
mod roots;
mod trust;

use std::path::PathBuf;

pub use authority::Authority;
pub use interceptor::Interceptor;
pub use roots::{PRINT_NATIVE_ROOTS, native_roots};
pub use trust::{ClientEnvironment, bundle, client_config};

/// Named outright, since a program that uses armtap as a library may have another as its default.
fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    use rustls::crypto::aws_lc_rs::default_provider;
    use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
    // The first is the one that armtap starts with, towards ARM. A client picks for itself.
    let kx_groups = vec![X25519, X25519MLKEM768, SECP256R1, SECP384R1];
    rustls::crypto::CryptoProvider { kx_groups, ..default_provider() }.into()
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{}: {problem}", file.display())]
    File { file: PathBuf, problem: String },
    #[error("the CA cannot be used: {0}")]
    Unusable(String),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
    #[error(transparent)]
    Home(#[from] crate::home::HomeError),
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;
    use rustls::{ClientConfig, ClientConnection, NamedGroup, RootCertStore, ServerConnection};

    use super::*;

    const HOST: &str = "management.azure.com";

    fn hello(config: ClientConfig) -> Vec<u8> {
        let mut client = ClientConnection::new(config.into(), HOST.try_into().unwrap()).unwrap();
        let mut hello = Vec::new();
        client.write_tls(&mut hello).unwrap();
        hello
    }

    #[test]
    fn the_first_message_to_arm_fits_in_one_packet() {
        assert!((100..1200).contains(&hello(client_config(&[]).unwrap()).len()));
    }

    #[test]
    fn a_client_that_prefers_a_post_quantum_key_exchange_gets_one() {
        let interceptor = Interceptor::new(Authority::throwaway(&[HOST]).unwrap());
        let mut roots = RootCertStore::empty();
        let ca = interceptor.authority.pem();
        roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
        let mut preferring = rustls::crypto::CryptoProvider::clone(&provider());
        preferring.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519MLKEM768);
        let config = ClientConfig::builder_with_provider(preferring.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();

        let mut server = ServerConnection::new(interceptor.config_for(HOST).unwrap()).unwrap();
        server.read_tls(&mut &hello(config)[..]).unwrap();
        server.process_new_packets().unwrap();
        let group = server.negotiated_key_exchange_group().map(|group| group.name());
        assert_eq!(group, Some(NamedGroup::X25519MLKEM768));
    }
}
