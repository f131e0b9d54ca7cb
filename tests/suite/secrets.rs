//! No secret is kept.

use std::io::Read;

use http::Response;
use serde_json::json;

use crate::support::net::*;
use crate::support::*;

#[test]
fn planted_secrets_reach_neither_the_store_nor_an_export_nor_a_trace() {
    let origin = Origin::start(HTTP2, |request| {
        let body = match request.method().as_str() {
            "POST" => {
                json!({"kubeconfigs": [{"name": "clusterUser", "value": "PLANTED-kubeconfig"}]})
            }
            _ => json!({"error": {"message": "PLANTED-password is too weak"}}),
        };
        let response = Response::builder()
            .header("set-cookie", "PLANTED-cookie")
            .header("azure-asyncoperation", format!("{ARM}/op?s=PLANTED-signature"));
        Reply::Now(response.body(whole(body.to_string())).unwrap())
    });
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.args(sandbox.to(&origin)).env("ARMTAP_LOG", "trace");
    let server = Server::start(&sandbox, command);
    let (client, path) = (server.client(), format!("{}?sig=PLANTED-query", cluster("a")));
    let body = json!({"properties": {
        "servicePrincipalProfile": {"secret": "PLANTED-secret"}, "windowsProfile": {"adminPassword": "PLANTED-password"},
        "httpProxyConfig": {"httpsProxy": "http://user:PLANTED-proxy@proxy:3128"},
    }});
    let request = client
        .request("PUT", &path)
        .header("authorization", "Bearer PLANTED-token")
        .header("x-ms-authorization-auxiliary", "PLANTED-auxiliary");
    client.try_send(request.body(whole(body.to_string())).unwrap()).unwrap();
    client.send(
        "POST",
        &format!("{}/runCommand", cluster("a")),
        whole(r#"{"command":"PLANTED-command"}"#),
    );
    assert!(
        text(&client.send(
            "POST",
            &format!("{}/listClusterUserCredential", cluster("a")),
            whole("")
        ))
        .contains("PLANTED")
    );

    let outputs = [
        &["export"][..],
        &["export", "--format=har"],
        &["show", "1"],
        &["report", "--format=html"],
    ]
    .map(|arguments| sandbox.armtap(arguments).out);
    assert!(outputs[0].matches("redacted:").count() >= 6 && server.log().contains("forwarded"));
    outputs
        .into_iter()
        .chain([server.log()])
        .for_each(|output| assert!(!output.contains("PLANTED"), "{output}"));
    drop(server);

    // The store is compressed, so each frame in its files is unpacked and searched too.
    let mut unpacked = String::new();
    for (_, bytes) in sandbox.snapshot("data") {
        unpacked += &String::from_utf8_lossy(&bytes);
        for start in memchr::memmem::find_iter(&bytes, &[0x28, 0xb5, 0x2f, 0xfd]) {
            let mut plain = Vec::new();
            _ = zstd::Decoder::new(&bytes[start..]).unwrap().single_frame().read_to_end(&mut plain);
            unpacked += &String::from_utf8_lossy(&plain);
        }
    }
    assert!(unpacked.contains("adminPassword") && !unpacked.contains("PLANTED"));
}
