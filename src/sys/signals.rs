//! Catches signals, and sees to it that a child gets each of them exactly once.
//!
//! The child shares armtap's process group, so that it keeps the terminal, and dies with the job.
//! A signal from the terminal, to the group or to a whole service therefore reaches it without help,
//! and a second would make Terraform abandon its state. One that is sent to armtap alone has to be
//! passed on. Nothing in a signal says which kind it is, so a *witness* stands beside the child: a
//! process that nobody would aim at. What it gets, the child has got too.

use std::io::{self, IsTerminal};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio_stream::wrappers::SignalStream;
use tokio_stream::{StreamExt, StreamMap};

const STOPPING: [Signal; 3] = [Signal::INT, Signal::QUIT, Signal::TERM];
/// These would end armtap, and with it the child's traffic.
const OTHERS: [Signal; 4] = [Signal::HUP, Signal::USR1, Signal::USR2, Signal::ALARM];
/// Service managers signal a job's processes one by one, and get through them in this time.
const ROUND: Duration = Duration::from_millis(100);
/// A witness that is silent for this long has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

/// While this lives, the signals that ask a process to stop come here and do not end it.
pub struct Signals {
    streams: StreamMap<i32, SignalStream>,
    is_asked_to_stop: bool,
}

fn is_stopping(number: i32) -> bool {
    STOPPING.iter().any(|signal| signal.as_raw() == number)
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let mut signals = Self { streams: StreamMap::new(), is_asked_to_stop: false };
        signals.add(&STOPPING)?;
        Ok(signals)
    }

    fn add(&mut self, signals: &[Signal]) -> io::Result<()> {
        for number in signals.iter().map(|signal| signal.as_raw()) {
            self.streams
                .insert(number, SignalStream::new(tokio::signal::unix::signal(number.into())?));
        }
        Ok(())
    }

    /// The number of the next signal of any kind.
    async fn any(&mut self) -> Option<i32> {
        let (number, ()) = self.streams.next().await?;
        self.is_asked_to_stop |= is_stopping(number);
        Some(number)
    }

    /// Waits until this process is asked to stop.
    pub async fn next(&mut self) {
        while self.any().await.is_some_and(|number| !is_stopping(number)) {}
    }

    /// The same, unless it has been asked already.
    pub async fn first(&mut self) {
        if !self.is_asked_to_stop {
            self.next().await;
        }
    }

    /// Waits for a child that has just started, and passes on the signals that miss it.
    pub async fn relay_to(&mut self, mut child: Child) -> io::Result<ExitStatus> {
        // Not before the child has started: under `nohup`, it must inherit that SIGHUP is ignored.
        self.add(&OTHERS)?;
        let mut witness = Witness::start().ok();
        loop {
            let mut caught = Vec::new();
            tokio::select! {
                // A signal that has ended the child is not left over, to interrupt the summary.
                biased;
                Some(number) = self.any() => caught.push(number),
                status = child.wait() => return status,
            }
            let collect = async {
                while let Some(number) = self.any().await {
                    caught.push(number);
                }
            };
            _ = tokio::time::timeout(ROUND, collect).await;
            let seen = match &mut witness {
                Some(it) => tokio::time::timeout(PATIENCE, it.ask()).await.ok().flatten(),
                None => None,
            };
            witness.take_if(|_| seen.is_none());
            let from_keyboard = [Signal::INT, Signal::QUIT].map(Signal::as_raw);
            let seen = seen.or_else(|| io::stdin().is_terminal().then(|| from_keyboard.into()));
            let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) else { continue };
            // Some programs, such as `timeout`, leave the group.
            if getpgid(Some(pid)) == Ok(getpgrp()) {
                caught.retain(|number| !seen.iter().flatten().any(|seen| seen == number));
            }
            for signal in caught.into_iter().filter_map(Signal::from_named_raw) {
                _ = kill_process(pid, signal);
            }
        }
    }
}

/// A shell, and not another armtap, which `pkill armtap` would reach. It ends with its input.
struct Witness {
    questions: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Witness {
    /// Prints the number of each signal that it gets, and an empty line for each line that it reads.
    const SCRIPT: &str = r#"for n do trap "echo $n; hit=1" "$n"; done
        while hit=; do if read -r line; then echo; elif [ -z "$hit" ]; then exit; fi; done"#;

    fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh")
            .args(["-c", Self::SCRIPT, "witness"])
            .args(STOPPING.iter().chain(&OTHERS).map(|signal| signal.as_raw().to_string()))
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (questions, answers) =
            shell.stdin.take().zip(shell.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { questions, answers: BufReader::new(answers).lines() })
    }

    /// The signals that it has had since it was last asked.
    async fn ask(&mut self) -> Option<Vec<i32>> {
        self.questions.write_all(b"\n").await.ok()?;
        let mut seen = Vec::new();
        while let Ok(number) = self.answers.next_line().await.ok()??.parse() {
            seen.push(number);
        }
        Some(seen)
    }
}
