//! How other commands find the `serve` on a data directory: by its lock, and by the note that it leaves.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::config::ProxyOptions;
use crate::home::{Home, HomeError};
use crate::sys;

const LOCK: &str = "serve.lock";
/// From when `serve` takes its lock until it leaves its note.
const LONGEST_START: Duration = Duration::from_secs(2);

/// Held by the one `serve` that a directory may have.
pub struct ServeLock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

/// How to reach that `serve`, and how it is set up.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServeNote {
    pub control: SocketAddr,
    pub proxy: SocketAddr,
    pub credential: Option<String>,
    pub ca_pem: String,
    /// The link that signs a browser in.
    pub page: String,
    /// Without the upstream proxy, if that has a password.
    pub options: ProxyOptions,
    pub no_proxy: String,
}

impl ServeLock {
    /// `None` if a `serve` has it.
    pub fn try_take(home: &Home) -> Result<Option<Self>, HomeError> {
        let file = sys::lock_file(&home.dir().join(LOCK)).map_err(|error| home.error(error))?;
        match file.try_lock() {
            Ok(()) => {
                // Whoever left a note was killed.
                ServeNote::remove(home);
                Ok(Some(Self(file)))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(home.error(error)),
        }
    }
}

impl ServeNote {
    fn path(home: &Home) -> PathBuf {
        home.dir().join("proxy.json")
    }

    pub(super) fn write(&self, home: &Home) -> io::Result<()> {
        sys::draft_in(home.dir(), &serde_json::to_string(self)?)?.persist(Self::path(home))?;
        Ok(())
    }

    pub(super) fn remove(home: &Home) {
        _ = fs::remove_file(Self::path(home));
    }

    /// Of the `serve` on the directory, if there is one. One that is just starting is waited for.
    pub fn read(home: &Home) -> Option<Self> {
        let started = Instant::now();
        let is_held = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        while File::open(home.dir().join(LOCK)).is_ok_and(is_held) {
            let note = fs::read(Self::path(home));
            if note.is_ok() || started.elapsed() > LONGEST_START {
                return serde_json::from_slice(&note.ok()?).ok();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        None
    }
}
