//! `env`, `ca` and `page`: what a client or a browser needs in order to use the proxy.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Context as _;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Context, print};
use crate::config::ProxyOptions;
use crate::home;
use crate::service::ServeNote;
use crate::shell::Shell;
use crate::tls::{self, Authority, ClientEnvironment};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The address at which a listener is reached from this machine.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound {
        SocketAddr::V4(_) if bound.ip().is_unspecified() => {
            (Ipv4Addr::LOCALHOST, bound.port()).into()
        }
        SocketAddr::V6(_) if bound.ip().is_unspecified() => {
            (Ipv6Addr::LOCALHOST, bound.port()).into()
        }
        _ => bound,
    }
}

pub fn proxy_url(address: SocketAddr, credential: Option<&str>) -> String {
    let escaped = |text| utf8_percent_encode(text, RESERVED);
    let user = credential
        .and_then(|credential| credential.split_once(':'))
        .map(|(user, password)| format!("{}:{}@", escaped(user), escaped(password)));
    format!("http://{}{}", user.unwrap_or_default(), reachable(address))
}

pub fn env(context: &Context, shell: Option<Shell>) -> anyhow::Result<u8> {
    let home = context.home()?;
    let note = ServeNote::read(home).with_context(|| {
        format!(
            "no `armtap serve` is running on {}; start one, or use `armtap run -- CMD`",
            home.dir().display()
        )
    })?;
    let bundle = home.dir().join("ca-bundle.pem");
    home::publish(&bundle, &tls::bundle(&note.ca_pem)).map_err(|error| home.error(error))?;
    let proxy_url = proxy_url(note.proxy, note.credential.as_deref());
    let no_proxy = ClientEnvironment::users_no_proxy();
    let environment = ClientEnvironment {
        proxy_url: &proxy_url,
        bundle: &bundle,
        no_proxy: &no_proxy,
        arm_hosts: &note.options.arm_host,
    };
    print(&shell.unwrap_or_else(Shell::from_env).assignments(&environment.variables())?)
}

pub fn page(context: &Context, resource: Option<&str>) -> anyhow::Result<u8> {
    let dir = context.home()?.dir().display();
    let link = ServeNote::read(context.home()?).map(|note| note.page).with_context(|| {
        format!(
            "no `armtap serve` is running on {dir}; start one, or use `armtap report --format html`"
        )
    })?;
    let mut link = form_urlencoded::Serializer::for_suffix(link, 0);
    print(&(link.extend_pairs(resource.map(|name| ("resource", name))).finish() + "\n"))
}

pub fn ca(context: &Context) -> anyhow::Result<u8> {
    let home = context.home()?;
    home.create()?;
    if let Some(note) = ServeNote::read(home) {
        return print(&note.ca_pem);
    }
    let from_variable = |name| std::env::var_os(name).map(Into::into);
    let hosts = std::env::var("ARMTAP_ARM_HOST").unwrap_or_default();
    let named = ProxyOptions {
        ca_cert: from_variable("ARMTAP_CA_CERT"),
        ca_key: from_variable("ARMTAP_CA_KEY"),
        arm_host: hosts
            .split_terminator(',')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map_err(anyhow::Error::msg)?,
        ..ProxyOptions::default()
    };
    let options = named.or(context.config.proxy.clone());
    print(&Authority::choose(home, &options)?.pem())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_credential_is_escaped_in_the_proxys_url() {
        let url = super::proxy_url(([0, 0, 0, 0], 8480).into(), Some("ci-user:a b+c:@/é"));
        assert_eq!(url, "http://ci-user:a%20b%2Bc%3A%40%2F%C3%A9@127.0.0.1:8480");
    }
}
