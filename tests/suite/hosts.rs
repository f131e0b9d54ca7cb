//! Which hosts are decrypted, and that a CA which cannot vouch for one breaks nothing.

use serde_json::json;

use crate::support::net::*;
use crate::support::*;

const GERMAN: &str = "management.sovcloud-api.de";
const STACK: &str = "arm.stack.example";

fn serve(sandbox: &Sandbox, origin: &Origin, more: &[&str]) -> Server {
    sandbox.serve(origin, &[&[&*format!("--connect-to=::{}", origin.address)], more].concat())
}

fn put(server: &Server, ca_pem: &str, host: &'static str) -> u16 {
    let mut client = Client::new(server.proxy, ca_pem);
    client.host = host;
    client.put(&format!("{}?api-version=1", cluster("a")), &json!({})).status().as_u16()
}

#[test]
fn a_further_host_is_recorded_and_the_old_certificate_stays_good() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let old = sandbox.armtap(&["ca"]).out;
    let server = serve(&sandbox, &origin, &["--arm-host", STACK]);
    assert!(server.log().contains("the CA now vouches for"));
    assert_eq!(put(&server, &server.ca_pem, STACK), 200);
    assert_eq!(
        (put(&server, &old, GERMAN), put(&server, &old, "management.azure.com")),
        (200, 200)
    );
    assert_eq!(sandbox.exported().len(), 3);

    sandbox.write("stack.har", sandbox.armtap(&["export", "--format=har"]).out);
    assert_eq!(sandbox.armtap(&["export", "stack.har"]).lines().len(), 3);
    let replay = armtap::Recording::load(sandbox.path("stack.har")).unwrap().replay(&[]).unwrap();
    let mut client = Client::new(replay.proxy_url()[7..].parse().unwrap(), replay.ca_pem());
    client.host = STACK;
    assert_eq!(client.put(&format!("{}?api-version=1", cluster("a")), &json!({})).status(), 200);
    assert_eq!(connect(client.proxy, "login.sovcloud-identity.fr:443", "").unwrap().1, 200);
}

#[test]
fn a_host_that_an_older_ca_cannot_vouch_for_is_tunnelled_until_it_is_named() {
    let origin = Origin::start(HTTP1, |_| Reply::Now(reply(200, &json!({}))));
    let (sandbox, key) = (Sandbox::new(), rcgen::KeyPair::generate().unwrap());
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
    let permitted_subtrees = vec![rcgen::GeneralSubtree::DnsName("management.azure.com".into())];
    params.name_constraints =
        Some(rcgen::NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    std::fs::create_dir(sandbox.path("data")).unwrap();
    sandbox
        .write("data/ca-key.pem", key.serialize_pem() + &params.self_signed(&key).unwrap().pem());

    let server = serve(&sandbox, &origin, &[]);
    assert_eq!((put(&server, &origin.ca_pem, GERMAN), sandbox.exported().len()), (200, 0));
    eventually("it says what to do", || server.log().contains(&format!("--arm-host {GERMAN}")));
    drop(server);
    let server = serve(&sandbox, &origin, &["--arm-host", GERMAN]);
    assert_eq!((put(&server, &server.ca_pem, GERMAN), sandbox.exported().len()), (200, 1));
}
