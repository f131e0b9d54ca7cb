//! One TLS connection, in HTTP/1.1 or HTTP/2, behind blocking calls.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use tokio::runtime::Runtime;

use crate::load::HOST;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

pub enum Connection {
    Http1(Box<BufReader<StreamOwned<ClientConnection, TcpStream>>>),
    Http2(h2::client::SendRequest<Bytes>, Runtime),
}

impl Connection {
    /// `tunnel` is what to name in CONNECT, if `address` is a proxy's.
    pub fn open(
        address: SocketAddr,
        tunnel: Option<&str>,
        tls: Arc<ClientConfig>,
        protocol: Protocol,
    ) -> Self {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        if let Some(target) = tunnel {
            let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n");
            stream.write_all(request.as_bytes()).unwrap();
            read_head(&mut BufReader::new(&stream));
        }
        let name = HOST.try_into().unwrap();
        if protocol == Protocol::Http1 {
            let tls = ClientConnection::new(tls, name).unwrap();
            return Self::Http1(BufReader::new(StreamOwned::new(tls, stream)).into());
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        stream.set_nonblocking(true).unwrap();
        let sender = runtime.block_on(async {
            let stream = tokio::net::TcpStream::from_std(stream).unwrap();
            let stream = tokio_rustls::TlsConnector::from(tls).connect(name, stream).await.unwrap();
            assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
            let (sender, connection) = h2::client::handshake(stream).await.unwrap();
            tokio::spawn(connection);
            sender
        });
        Self::Http2(sender, runtime)
    }

    /// Gives the body of a 200.
    pub fn put(&mut self, path: &str, headers: &[(&str, &str)], body: String) -> Vec<u8> {
        match self {
            Self::Http1(stream) => {
                let head: String =
                    headers.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]).collect();
                let request = format!("PUT {path} HTTP/1.1\r\nHost: {HOST}\r\n{head}\r\n{body}");
                stream.get_mut().write_all(request.as_bytes()).unwrap();
                let mut response = vec![0; read_head(stream)];
                stream.read_exact(&mut response).unwrap();
                response
            }
            Self::Http2(sender, runtime) => {
                let request = http::Request::put(format!("https://{HOST}{path}"));
                let request =
                    headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
                let exchange = async {
                    std::future::poll_fn(|cx| sender.poll_ready(cx)).await?;
                    let (response, mut stream) =
                        sender.send_request(request.body(()).unwrap(), false)?;
                    stream.send_data(body.into(), true)?;
                    let ((head, mut body), mut whole) = (response.await?.into_parts(), Vec::new());
                    assert_eq!(head.status, 200);
                    while !body.is_end_stream()
                        && let Some(data) = body.data().await.transpose()?
                    {
                        body.flow_control().release_capacity(data.len())?;
                        whole.extend_from_slice(&data);
                    }
                    Ok::<_, h2::Error>(whole)
                };
                runtime
                    .block_on(async { tokio::time::timeout(PATIENCE, exchange).await })
                    .unwrap()
                    .unwrap()
            }
        }
    }
}

/// Reads the head of a 200, and gives its `Content-Length`.
fn read_head(stream: &mut impl BufRead) -> usize {
    let mut lines = stream.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    assert!(lines.next().unwrap().starts_with("HTTP/1.1 200"));
    lines
        .filter_map(|line| {
            line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok()
        })
        .sum()
}
