//! Asks another armtap on the same data directory for its proxy's settings.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::{AUTHORIZATION, HOST};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::service::Settings;

/// A process that takes longer to answer is taken to be suspended.
const PROMPTLY: Duration = Duration::from_secs(2);

/// They may have the password of an upstream proxy, which is not written to any file.
pub async fn settings_of(control: SocketAddr, token: &str) -> Option<Settings> {
    tokio::time::timeout(PROMPTLY, ask(control, token)).await.ok()?.ok()
}

async fn ask(control: SocketAddr, token: &str) -> anyhow::Result<Settings> {
    let stream = TokioIo::new(TcpStream::connect(control).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::get("/settings")
        .header(HOST, "localhost")
        .header(AUTHORIZATION, format!("Bearer {token}"))
        .body(Empty::<Bytes>::new())?;
    let body = sender.send_request(request).await?.into_body().collect().await?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
}
