//! The data directory: its parts and its keys.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::redact::SecretKey;
use crate::shell::Shell;
use crate::sys::{self, draft_in};

#[derive(Debug, thiserror::Error)]
#[error("cannot use the data directory {}: {problem}. Choose another with --data-dir or ARMTAP_DATA_DIR", dir.display())]
pub struct HomeError {
    dir: PathBuf,
    problem: String,
}

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(dir: &Path) -> Self {
        Self(std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned()))
    }

    pub fn default_dir() -> Option<PathBuf> {
        Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("armtap"))
    }

    /// What a command needs at its end, in order to use this directory from anywhere.
    pub fn arguments(&self) -> String {
        let dir = std::path::absolute(self.dir()).unwrap_or_else(|_| self.dir().into());
        match Self::default_dir() {
            Some(default) if default == dir => String::new(),
            _ => format!(" --data-dir{}", Shell::NATIVE.argument(&dir.to_string_lossy())),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    /// Where proxies put what they record, until it is merged into the log.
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
                let made = draft_in(&self.0, &make()?)?.persist_noclobber(&path);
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
        let saved = draft_in(&self.0, text).and_then(|file| Ok(file.persist(self.0.join(name))?));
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
}

/// Writes a file that everybody may read, all at once.
pub fn publish(path: &Path, text: &str) -> io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let file = draft_in(std::path::absolute(path)?.parent().unwrap_or(path), text)?;
    sys::make_public(file.as_file())?;
    file.persist(path)?;
    Ok(())
}
