//! The server side of TLS, with a cached certificate for each host.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use rustls::ServerConfig;

use super::{Authority, TlsError};

const CACHED_HOSTS: NonZeroUsize = NonZeroUsize::new(256).expect("not zero");
const REISSUE_AFTER: SignedDuration = SignedDuration::from_hours(24);

pub struct Interceptor {
    pub authority: Authority,
    configs: Mutex<LruCache<String, (Timestamp, Arc<ServerConfig>)>>,
}

impl Interceptor {
    pub fn new(authority: Authority) -> Self {
        Self { authority, configs: Mutex::new(LruCache::new(CACHED_HOSTS)) }
    }

    pub fn config_for(&self, host: &str) -> Result<Arc<ServerConfig>, TlsError> {
        let mut configs = self.configs.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Timestamp::now();
        if let Some((_, config)) =
            configs.get(host).filter(|(issued, _)| now.duration_since(*issued) < REISSUE_AFTER)
        {
            return Ok(Arc::clone(config));
        }
        let (chain, key) = self.authority.issue(host)?;
        let mut config = ServerConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // Go clients, which connect anew for every request, do not resume sessions.
        config.send_tls13_tickets = 0;
        let config = Arc::new(config);
        configs.put(host.to_owned(), (now, Arc::clone(&config)));
        Ok(config)
    }
}
