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
use crate::report::html::{self, Address, POLICY};

pub(super) struct Guard {
    token: String,
    hosts: Vec<String>,
    login_code: String,
    /// `name=value`. Browsers send it to every port of the host, so it opens only the page.
    cookie: String,
    /// What `armtap page` needs at its end.
    source: String,
}

impl Guard {
    pub fn new(token: &str, hosts: Vec<String>, login_code: String, source: String) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes());
        let derived = |purpose: &str| hex::encode(hmac::sign(&key, purpose.as_bytes()));
        let without_port = |name: &String| {
            host::canonical(name.parse::<Authority>().as_ref().map_or(name, Authority::host))
        };
        // Not named by the port: several servers with the same one may be forwarded to one host.
        let cookie = format!("armtap-{}={}", &derived("name")[..8], derived("page"));
        Self {
            token: token.to_owned(),
            hosts: hosts.iter().map(without_port).collect(),
            login_code,
            cookie,
            source,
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

/// The sign-in page takes a whole link, as the address in that may not be the browser's.
fn code_in(login: &str) -> Option<&str> {
    login.rsplit("login=").next()?.split('&').next().map(str::trim).filter(|code| !code.is_empty())
}

pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    // The rest of a link that signs in says where to go next.
    let asked = Address::parse(request.uri().query().unwrap_or_default());
    let login = code_in(asked.get("login"));
    let onward = asked.without(&["login"]);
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
    } else if let Some(code) = login
        && (is_same_secret(code, &guard.login_code) || guard.is_signed_in(&request))
    {
        let cookie = format!("{}; HttpOnly; SameSite=Lax; Path=/", guard.cookie);
        ([(header::SET_COOKIE, cookie)], Redirect::to(format!("/{onward}").trim_end_matches('?')))
            .into_response()
    } else if guard.is_signed_in(&request) {
        next.run(request).await
    } else if is_browser && request.uri().path() == "/" {
        let page = Html(html::sign_in(login.is_some(), &guard.source, &onward).to_string());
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
