//! Talks to the process that holds the data directory.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyDataStream, BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_stream::StreamExt;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::RunSummary;
use crate::config::ProxyOptions;
use crate::home::Holder;
use crate::record::Entry;

/// The proxy's answer, when that is not a success.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

#[derive(Clone)]
pub struct Client {
    pub holder: Holder,
    token: String,
}

/// A listener of the proxy, which is ours until this is dropped.
pub struct Lease {
    pub address: SocketAddr,
    _response: Incoming,
}

impl Client {
    pub fn new(holder: Holder, token: String) -> Self {
        Self { holder, token }
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> anyhow::Result<Incoming> {
        let stream = TcpStream::connect(self.holder.control)
            .await
            .context("cannot reach the proxy that holds the data directory")?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(HOST, "localhost")
            .header(CONTENT_TYPE, "application/json");
        let request = request
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
            .body(Full::new(Bytes::from(body)))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let problem: serde_json::Value =
            serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        Err(Refusal {
            status: head.status,
            message: problem["error"].as_str().unwrap_or(head.status.as_str()).to_owned(),
        }
        .into())
    }

    pub async fn is_up(&self) -> bool {
        matches!(
            tokio::time::timeout(
                Duration::from_secs(5),
                self.send(Method::GET, "/healthz", Vec::new())
            )
            .await,
            Ok(Ok(_))
        )
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        Ok(serde_json::from_slice(
            &self.send(Method::GET, path, Vec::new()).await?.collect().await?.to_bytes(),
        )?)
    }

    /// A response's body, for a thread that is not the runtime's.
    pub async fn reader(&self, path: &str) -> anyhow::Result<impl Read + Send + use<>> {
        let chunks = BodyDataStream::new(self.send(Method::GET, path, Vec::new()).await?)
            .map(|chunk| chunk.map_err(io::Error::other));
        Ok(SyncIoBridge::new_with_handle(StreamReader::new(chunks), Handle::current()))
    }

    pub async fn join(&self, options: &ProxyOptions) -> anyhow::Result<Lease> {
        let mut response = self.send(Method::POST, "/runs", serde_json::to_vec(options)?).await?;
        let line = response
            .frame()
            .await
            .transpose()?
            .and_then(|frame| frame.into_data().ok())
            .unwrap_or_default();
        Ok(Lease { address: std::str::from_utf8(&line)?.trim().parse()?, _response: response })
    }

    /// Adds a plan to the log, and gives its number.
    pub async fn record(&self, plan: &Entry) -> anyhow::Result<u64> {
        let answer = self.send(Method::POST, "/plans", serde_json::to_vec(plan)?).await?;
        Ok(serde_json::from_slice(&answer.collect().await?.to_bytes())?)
    }

    pub async fn summary(&self, lease: &Lease) -> anyhow::Result<RunSummary> {
        self.get(&format!("/runs/{}", lease.address.port())).await
    }
}
