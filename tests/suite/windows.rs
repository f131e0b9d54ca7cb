//! What only Windows has: batch files, and PowerShell as the usual shell.

use std::process::Stdio;

use serde_json::json;

use crate::support::net::*;
use crate::support::*;

#[test]
fn run_finds_az_cmd_records_its_traffic_and_exits_as_it_does() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    std::fs::create_dir(sandbox.path("wbin")).unwrap();
    // The Azure CLI has a script for Git Bash beside its batch file.
    sandbox.write("wbin/az", "#!/usr/bin/env bash\n");
    let script = [
        r#"@copy "%SSL_CERT_FILE%" ca.pem"#,
        "@echo %HTTPS_PROXY% %1 >said.tmp",
        "@ren said.tmp said.txt",
        "@set /p line=",
        "@exit /b 7",
    ];
    sandbox.write("wbin/az.cmd", script.join("\r\n"));
    let mut command = sandbox.command(&["run"]);
    command.args(sandbox.to(&origin)).args(["--", "az", "aks"]).env("PATH", sandbox.path("wbin"));
    let child = command.stdin(Stdio::piped()).spawn().unwrap();
    eventually("az has started", || sandbox.path("said.txt").exists());

    let said = sandbox.read("said.txt");
    let address = said.trim().strip_prefix("http://").and_then(|it| it.strip_suffix(" aks"));
    let client = Client::new(address.unwrap().parse().unwrap(), &sandbox.read("ca.pem"));
    client.apply_four_times(&cluster("a"));
    Output::of(&child.wait_with_output().unwrap()).expect(7, SURGE);
    assert_eq!(sandbox.findings(&[])[0]["rule"], json!("write-loop"));
    sandbox.armtap(&["run", "--", "no-such-program"]).expect(127, "cannot run no-such-program");
}

#[test]
fn env_speaks_powershell_unless_a_posix_shell_is_named() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let _server = sandbox.serve(&origin, &[]);
    assert!(sandbox.armtap(&["env"]).out.starts_with("$env:HTTPS_PROXY = 'http://"));
    let in_bash = sandbox.command(&["env"]).env("SHELL", "/usr/bin/bash").output().unwrap();
    assert!(Output::of(&in_bash).out.starts_with("export HTTPS_PROXY='http://"));
}
