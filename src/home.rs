//! The data directory: its lock, its keys, and the note that says which process holds it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::config::ProxyOptions;
use crate::redact::SecretKey;
use crate::sys;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the data directory {}: {problem}. Choose another with --data-dir or ARMTAP_DATA_DIR", dir.display())]
pub struct HomeError {
    dir: PathBuf,
    problem: String,
}

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// Held by the one process that may open the store.
pub struct Lock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

/// How to reach the proxy that holds the directory.
#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    pub control: SocketAddr,
    /// The proxy's own address. An earlier release's `run` has none.
    pub proxy: Option<SocketAddr>,
    pub credential: Option<String>,
    pub ca_pem: String,
    /// The link that signs a browser in.
    pub page: Option<String>,
    /// Without the upstream proxy, if that has a password.
    #[serde(default)]
    pub options: ProxyOptions,
}

impl Home {
    pub fn new(dir: &Path) -> Self {
        Self(std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned()))
    }

    pub fn default_dir() -> Option<PathBuf> {
        Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("armtap"))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Where proxies put what they record, until the store takes it in.
    pub fn inboxes(&self) -> PathBuf {
        self.0.join("inbox")
    }

    pub fn run_notes(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn error(&self, problem: impl ToString) -> HomeError {
        HomeError { dir: self.0.clone(), problem: problem.to_string() }
    }

    pub fn create(&self) -> Result<(), HomeError> {
        sys::create_private_dir(&self.0).map_err(|error| self.error(error))
    }

    fn lock_file(&self) -> io::Result<File> {
        // Windows cannot lock a file that is open only for appending.
        File::options().write(true).create(true).truncate(false).open(self.0.join("lock"))
    }

    /// `None` if another process holds the directory.
    pub fn try_lock(&self) -> Result<Option<Lock>, HomeError> {
        let file = self.lock_file().map_err(|error| self.error(error))?;
        match file.try_lock() {
            Ok(()) => {
                // Whoever left a note was killed.
                self.withdraw();
                Ok(Some(Lock(file)))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.error(error)),
        }
    }

    /// The content of a private file, which is made on first use.
    pub fn secret_file(
        &self,
        name: &str,
        make: impl FnOnce() -> io::Result<String>,
    ) -> Result<String, HomeError> {
        let path = self.0.join(name);
        let read_or_make = || {
            if !path.try_exists()? {
                // If another process got there first, its file is the one.
                let made = written(&self.0, &make()?)?.persist_noclobber(&path);
                made.map(drop)
                    .or_else(|lost| if path.exists() { Ok(()) } else { Err(lost.error) })?;
            }
            fs::read_to_string(&path)
        };
        match read_or_make() {
            Ok(text) if text.trim().is_empty() => {
                Err(self.error(format!("{name} is empty; delete it to have a new one made")))
            }
            Ok(text) => Ok(text.trim().to_owned()),
            Err(error) => Err(self.error(format!("{name}: {error}"))),
        }
    }

    pub fn replace_secret_file(&self, name: &str, text: &str) -> Result<(), HomeError> {
        let saved = written(&self.0, text).and_then(|file| Ok(file.persist(self.0.join(name))?));
        saved.map(drop).map_err(|error| self.error(error))
    }

    /// Puts a token of the user's choice in place of the one that armtap would make.
    pub fn set_api_token(&self, token: &str) -> Result<(), HomeError> {
        self.replace_secret_file("api-token", token)
    }

    pub fn api_token(&self) -> Result<String, HomeError> {
        self.secret_file("api-token", || Ok(SecretKey::random_hex()))
    }

    pub fn redaction_key(&self) -> Result<SecretKey, HomeError> {
        Ok(SecretKey::new(
            self.secret_file("redaction-key", || Ok(SecretKey::random_hex()))?.as_bytes(),
        ))
    }

    pub fn announce(&self, holder: &Holder) -> io::Result<()> {
        written(&self.0, &serde_json::to_string(holder)?)?.persist(self.0.join("proxy.json"))?;
        Ok(())
    }

    pub fn withdraw(&self) {
        _ = fs::remove_file(self.0.join("proxy.json"));
    }

    pub fn is_writable(&self) -> bool {
        self.lock_file().is_ok()
    }

    /// The `serve` that holds the directory, if one does.
    pub fn running_holder(&self) -> Option<Holder> {
        self.holder().filter(|_| matches!(self.try_lock(), Ok(None)))
    }

    /// Meaningful only while somebody has the lock.
    pub fn holder(&self) -> Option<Holder> {
        serde_json::from_slice(&fs::read(self.0.join("proxy.json")).ok()?).ok()
    }
}

/// Writes a file that everybody may read, all at once.
pub fn publish(path: &Path, text: &str) -> io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let file = written(std::path::absolute(path)?.parent().unwrap_or(path), text)?;
    sys::make_public(file.as_file())?;
    file.persist(path)?;
    Ok(())
}

/// A temporary file starts out readable by its owner alone.
fn written(dir: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}
