//! One process at a time holds the store: `serve` for as long as it runs, and any other for a moment.

use std::time::{Duration, Instant};

use crate::api::Client;
use crate::home::{Home, Lock};

/// How long to wait for another command, or for a proxy that is starting or stopping, if there is
/// no other way.
pub const PATIENCE: Duration = Duration::from_secs(40);
/// The same, if there is.
pub const BRIEF: Duration = Duration::from_secs(5);

pub enum Access {
    Own(Lock),
    Through(Client),
}

pub async fn access(home: &Home, patience: Duration) -> anyhow::Result<Access> {
    home.create()?;
    let started = Instant::now();
    loop {
        if let Some(lock) = home.try_lock()? {
            return Ok(Access::Own(lock));
        }
        if let Some(holder) = home.holder() {
            let client = Client::new(holder.control, home.api_token()?);
            if client.is_up().await {
                return Ok(Access::Through(client));
            }
        }
        anyhow::ensure!(
            started.elapsed() < patience,
            "another armtap holds {} and does not answer; it may be suspended, or in another container",
            home.dir().display()
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
