//! The roots that the user's clients would trust without armtap.

use std::io;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::trust::to_pem;

/// For Go and OpenSSL, Python and az, curl, and Node.
pub(super) const BUNDLE_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
/// With either of these set, rustls-native-certs reads what they name and nothing else.
const OVERRIDES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
/// As its only argument, this makes armtap print [`native_roots`]. It is no part of the interface.
pub const PRINT_NATIVE_ROOTS: &str = "--print-native-roots";

pub(super) static USERS_ROOTS: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    if is_system_left_out() {
        match system_roots() {
            Ok(system) => roots.extend(system),
            Err(error) => tracing::warn!("cannot read the system's root certificates: {error}"),
        }
    }
    for file in BUNDLE_VARIABLES.iter().filter_map(std::env::var_os) {
        roots.extend(rustls_native_certs::load_certs_from_paths(Some(file.as_ref()), None).certs);
    }
    roots.sort_by(|a, b| a.as_ref().cmp(b));
    roots.dedup();
    roots
});

/// Whether clients still trust the system's roots, although a variable hides them from armtap. For
/// Go and OpenSSL, one variable replaces the system's file and the other its folders. On macOS and
/// Windows, most Go programs ignore both.
fn is_system_left_out() -> bool {
    let values = OVERRIDES.map(std::env::var_os);
    let are_both_set = values.iter().all(|it| it.as_ref().is_some_and(|value| !value.is_empty()));
    values.iter().any(Option::is_some) && (!are_both_set || cfg!(any(windows, target_os = "macos")))
}

/// A process with threads cannot safely change its own variables, so another one reads them.
fn system_roots() -> io::Result<Vec<CertificateDer<'static>>> {
    let mut command = Command::new(std::env::current_exe()?);
    for name in OVERRIDES {
        command.env_remove(name);
    }
    let output = command.arg(PRINT_NATIVE_ROOTS).stderr(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(output.status.to_string()));
    }
    CertificateDer::pem_slice_iter(&output.stdout)
        .collect::<Result<_, _>>()
        .map_err(io::Error::other)
}

/// As PEM.
pub fn native_roots() -> String {
    to_pem(&rustls_native_certs::load_native_certs().certs)
}
