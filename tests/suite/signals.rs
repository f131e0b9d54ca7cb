//! The child gets each signal exactly once, however it was sent.

use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::running::{finish, start};
use crate::support::net::Origin;
use crate::support::*;

/// Notes each signal, until there is a file called `stop`.
const COUNTER: &str = r#"for name in INT TERM ALRM USR1; do trap "echo $name >>got" $name; done
    : >got; while [ -e got ] && [ ! -e stop ]; do sleep 0.02; done"#;
/// Longer than armtap takes to pass a signal on.
const WHILE: Duration = Duration::from_millis(600);

fn count_signals(sandbox: &Sandbox, wrapper: &[&str]) -> Child {
    let mut command = sandbox.command(&["run", "--"]);
    let child = command.args(wrapper).args(["sh", "-c", COUNTER]).process_group(0).spawn().unwrap();
    eventually("the command is ready", || sandbox.path("got").exists());
    std::thread::sleep(WHILE);
    child
}

fn expect(sandbox: &Sandbox, wanted: &str) {
    eventually("the signal has arrived", || sandbox.read("got").len() >= wanted.len());
    std::thread::sleep(WHILE);
    assert_eq!(sandbox.read("got"), wanted);
}

#[test]
fn a_signal_for_the_group_or_for_armtap_alone_reaches_the_child_once() {
    let (sandbox, mut wanted) = (Sandbox::new(), String::new());
    let child = count_signals(&sandbox, &[]);
    let signals = [
        ("TERM", Signal::TERM),
        ("INT", Signal::INT),
        ("ALRM", Signal::ALARM),
        ("USR1", Signal::USR1),
    ];
    for (name, each) in signals {
        kill_process_group(Pid::from_child(&child), each).unwrap();
        wanted += &format!("{name}\n");
        expect(&sandbox, &wanted);
        signal(&child, each);
        wanted += &format!("{name}\n");
        expect(&sandbox, &wanted);
    }
    sandbox.write("stop", "");
    finish(child).expect(0, "no ARM traffic");
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_has_left_the_group_is_given_the_groups_signal() {
    let sandbox = Sandbox::new();
    let child = count_signals(&sandbox, &["setsid"]);
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    expect(&sandbox, "INT\n");
    sandbox.write("stop", "");
    assert_eq!(finish(child).code, 0);
}

#[test]
fn a_child_that_a_signal_ends_still_gets_its_summary() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let (mut child, client) = start(&sandbox, "run", &sandbox.to(&origin));
    assert_eq!(client.put(&cluster("a"), &json!({})).status(), 200);
    let _keyboard = child.stdin.take();
    signal(&child, Signal::TERM);
    finish(child).expect(143, "#1 PUT shop-rg/a");
}

#[test]
fn under_nohup_a_hangup_ends_neither_armtap_nor_the_child() {
    let sandbox = Sandbox::new();
    let arguments = [env!("CARGO_BIN_EXE_armtap"), "run", "--", "sh", "-c", COUNTER];
    let child = sandbox.program("nohup").args(arguments).process_group(0).spawn().unwrap();
    eventually("the command is ready", || sandbox.path("got").exists());
    kill_process_group(Pid::from_child(&child), Signal::HUP).unwrap();
    std::thread::sleep(WHILE);
    sandbox.write("stop", "");
    finish(child).expect(0, "no ARM traffic");
}
