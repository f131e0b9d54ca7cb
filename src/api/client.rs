//! Talks to another armtap on the same data directory.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{Request, StatusCode};
use http_body_util::{BodyDataStream, BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_stream::StreamExt;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::log::Focus;
use crate::service::Settings;

/// A process that takes longer to answer a trifle is taken to be suspended.
const PROMPTLY: Duration = Duration::from_secs(3);

pub struct Client {
    control: SocketAddr,
    token: String,
}

impl Client {
    pub fn new(control: SocketAddr, token: String) -> Self {
        Self { control, token }
    }

    /// `None` if there is no such thing.
    async fn send(&self, path: &str) -> anyhow::Result<Option<Incoming>> {
        let stream = TcpStream::connect(self.control)
            .await
            .context("cannot reach the proxy that holds the data directory")?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = Request::get(path)
            .header(HOST, "localhost")
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
            .body(Empty::<Bytes>::new())?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        if head.status.is_success() || head.status == StatusCode::NOT_FOUND {
            return Ok(head.status.is_success().then_some(body));
        }
        let problem: serde_json::Value =
            serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        bail!("{}", problem["error"].as_str().unwrap_or(head.status.as_str()))
    }

    /// The private route that gives a history.
    pub fn history_path(focus: &Focus) -> anyhow::Result<String> {
        Ok(format!(
            "/history?{}",
            serde_urlencoded::to_string([("focus", serde_json::to_string(focus)?)])?
        ))
    }

    pub async fn is_up(&self) -> bool {
        matches!(tokio::time::timeout(PROMPTLY, self.send("/healthz")).await, Ok(Ok(_)))
    }

    pub async fn settings(&self) -> Option<Settings> {
        tokio::time::timeout(PROMPTLY, self.get("/settings")).await.ok()?.ok()?
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        let Some(body) = self.send(path).await? else { return Ok(None) };
        Ok(Some(serde_json::from_slice(&body.collect().await?.to_bytes())?))
    }

    /// A response's body, for a thread that is not the runtime's.
    pub async fn reader(&self, path: &str) -> anyhow::Result<impl Read + Send + use<>> {
        let chunks =
            BodyDataStream::new(self.send(path).await?.context("the proxy has no such route")?)
                .map(|chunk| chunk.map_err(io::Error::other));
        Ok(SyncIoBridge::new_with_handle(StreamReader::new(chunks), Handle::current()))
    }
}
