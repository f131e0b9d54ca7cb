//! One process holds a data directory. Every other goes through it.

use std::time::{Duration, Instant};

use crate::api::Client;
use crate::home::{Home, Lock};

/// How long to wait for a proxy that is starting or stopping, or for another reading command.
const PATIENCE: Duration = Duration::from_secs(40);

pub enum Access {
    Own(Lock),
    Through(Client),
}

pub async fn access(home: &Home) -> anyhow::Result<Access> {
    home.create()?;
    let started = Instant::now();
    loop {
        if let Some(lock) = home.try_lock()? {
            return Ok(Access::Own(lock));
        }
        if let Some(holder) = home.holder() {
            let client = Client::new(holder, home.api_token()?);
            if client.is_up().await {
                return Ok(Access::Through(client));
            }
        }
        if started.elapsed() > PATIENCE {
            return Err(home.error("another armtap holds it and does not answer; it may be a command whose output is being paged, or one in another container").into());
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
