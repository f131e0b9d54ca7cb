//! Who may ask. Loopback alone is no guard: a web page can reach it through DNS rebinding.

use std::net::IpAddr;
use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{self, ACCEPT, AUTHORIZATION, COOKIE, HOST};
use http::uri::Authority;
use http::{HeaderValue, StatusCode};

use super::problem::Problem;
use crate::arm::host;
use crate::proxy::is_same_secret;
use crate::report::html::{self, POLICY};

pub(super) struct Guard {
    token: String,
    hosts: Vec<String>,
    login_code: String,
    /// `name=value`. Browsers send it to every port of the host, so it opens only the page.
    cookie: String,
}

impl Guard {
    pub fn new(token: &str, hosts: Vec<String>, login_code: String, port: u16) -> Self {
        let session = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()), b"page");
        let without_port = |name: &String| {
            host::canonical(name.parse::<Authority>().as_ref().map_or(name, Authority::host))
        };
        let cookie = format!("armtap-{port}={}", hex::encode(session));
        Self {
            token: token.to_owned(),
            hosts: hosts.iter().map(without_port).collect(),
            login_code,
            cookie,
        }
    }

    fn knows_host(&self, request: &Request) -> bool {
        let named = request
            .headers()
            .get(HOST)
            .and_then(|value| Authority::try_from(value.as_bytes()).ok());
        named.map(|named| host::canonical(named.host())).is_some_and(|host| {
            host == "localhost"
                || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
                || self.hosts.contains(&host)
        })
    }

    fn is_signed_in(&self, request: &Request) -> bool {
        let values =
            |name| request.headers().get_all(name).iter().filter_map(|value| value.to_str().ok());
        let is_token = |(scheme, token): (&str, &str)| {
            scheme.eq_ignore_ascii_case("bearer") && is_same_secret(token.trim(), &self.token)
        };
        let is_for_page = ["/", "/v1/events"].contains(&request.uri().path());
        values(AUTHORIZATION).filter_map(|value| value.split_once(' ')).any(is_token)
            || is_for_page
                && values(COOKIE)
                    .flat_map(|list| list.split(';'))
                    .any(|cookie| is_same_secret(cookie.trim(), &self.cookie))
    }
}

pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    // The rest of a link that signs in says where to go next.
    let query = request.uri().query().and_then(|query| query.strip_prefix("login="));
    let login = query.map(|query| {
        query
            .split_once('&')
            .map_or((query, "/".to_owned()), |(code, rest)| (code, format!("/?{rest}")))
    });
    let is_browser = request
        .headers()
        .get(ACCEPT)
        .and_then(|it| it.to_str().ok())
        .is_some_and(|it| it.contains("text/html"));
    let mut response = if request.uri().path() == "/healthz" {
        next.run(request).await
    } else if !guard.knows_host(&request) {
        Problem::new(
            StatusCode::FORBIDDEN,
            "this Host is not allowed; name it with --api-allow-host",
        )
        .into_response()
    } else if let Some((code, onward)) = &login
        && (is_same_secret(code, &guard.login_code) || guard.is_signed_in(&request))
    {
        let cookie = format!("{}; HttpOnly; SameSite=Lax; Path=/", guard.cookie);
        ([(header::SET_COOKIE, cookie)], Redirect::to(onward)).into_response()
    } else if guard.is_signed_in(&request) {
        next.run(request).await
    } else if is_browser && request.uri().path() == "/" {
        let page = Html(html::sign_in(login.is_some()).to_string());
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
    } else {
        let advice = "send `Authorization: Bearer` with the content of api-token in the data directory, or open the link that `armtap page` prints";
        ([(header::WWW_AUTHENTICATE, "Bearer")], Problem::new(StatusCode::UNAUTHORIZED, advice))
            .into_response()
    };
    let headers = response.headers_mut();
    headers.extend(
        HeaderValue::try_from(format!("{}; frame-ancestors 'none'", *POLICY))
            .ok()
            .map(|policy| (header::CONTENT_SECURITY_POLICY, policy)),
    );
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
