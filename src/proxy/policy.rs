//! Where the proxy will not connect. These are pure functions: nothing here dials.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// Azure's host agent, which answers any process on a virtual machine.
const WIRE_SERVER: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);

/// Why `address` is refused, if it is. `is_local` says whether an IP address is this machine's.
pub(super) fn refusal(
    address: SocketAddr,
    own: &[SocketAddr],
    is_local: impl Fn(IpAddr) -> bool,
) -> Option<&'static str> {
    match address.ip().to_canonical() {
        ip if ip.is_loopback() || ip.is_unspecified() => Some("a loopback address"),
        IpAddr::V4(ip) if ip.octets()[0] == 0 => Some("a loopback address"),
        IpAddr::V4(ip) if ip.is_link_local() || ip == WIRE_SERVER => {
            Some("a link-local or metadata address")
        }
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Some("a link-local or metadata address"),
        _ => is_own(address, own, is_local).then_some("one of armtap's own listeners"),
    }
}

pub(super) fn is_own(
    address: SocketAddr,
    own: &[SocketAddr],
    is_local: impl Fn(IpAddr) -> bool,
) -> bool {
    let ip = address.ip().to_canonical();
    let reaches = |bound: IpAddr| {
        bound == ip
            || ip.is_unspecified()
            || bound.is_unspecified() && (ip.is_loopback() || is_local(ip))
    };
    own.iter().any(|listener| listener.port() == address.port() && reaches(listener.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(address: &str) -> bool {
        let own = ["0.0.0.0:8480".parse().unwrap(), "10.0.0.6:8481".parse().unwrap()];
        refusal(address.parse().unwrap(), &own, |ip| ip.to_string() == "10.0.0.5").is_some()
    }

    #[test]
    fn loopback_link_local_and_our_own_listeners_are_refused() {
        let refused = [
            "127.0.0.1:443",
            "127.9.9.9:1",
            "[::1]:443",
            "0.0.0.0:80",
            "[::]:80",
            "[::ffff:127.0.0.1]:80",
            "169.254.169.254:80",
            "[::ffff:169.254.169.254]:80",
            "[fe80::1]:80",
            "168.63.129.16:80",
            "10.0.0.5:8480",
            "10.0.0.6:8481",
        ];
        for address in &refused {
            assert!(is_refused(address), "{address}");
        }
    }

    #[test]
    fn an_upstream_proxy_at_our_own_address_is_known_for_ours() {
        let is_ours = |address: &str, bound: &str| {
            is_own(address.parse().unwrap(), &[bound.parse().unwrap()], |_| false)
        };
        assert!(
            is_ours("127.0.0.1:8480", "127.0.0.1:8480")
                && is_ours("127.0.0.1:8480", "0.0.0.0:8480")
        );
        assert!(
            !is_ours("127.0.0.1:3128", "127.0.0.1:8480")
                && !is_ours("10.0.0.7:8480", "0.0.0.0:8480")
        );
    }

    #[test]
    fn private_and_public_addresses_are_not() {
        for address in ["10.0.0.5:443", "10.0.0.7:8480", "192.0.2.1:443", "[2001:db8::1]:443"] {
            assert!(!is_refused(address), "{address}");
        }
    }
}
