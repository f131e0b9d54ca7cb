//! The CA, the certificates that it issues, and the roots that armtap and its clients trust.

mod authority;
mod interceptor;
mod trust;

use std::path::PathBuf;

pub use authority::Authority;
pub use interceptor::Interceptor;
pub use trust::{ClientEnvironment, bundle, client_config};

/// Named outright, since a program that uses armtap as a library may have another as its default.
fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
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
