//! A run of the binary: its output, its signals and its HTTP routes.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::PATIENCE;
use super::{Metrics, wait_for, wait_for_value, wait_until, wait_within};

const LOG_LINES_SHOWN_ON_FAILURE: usize = 60;

/// Killed when dropped. If the test is failing by then, its output is shown.
pub struct Process {
    description: String,
    child: Mutex<Child>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("create a file for output"));
        let writer = |file: &NamedTempFile| file.reopen().expect("open a file for output");
        let child = command.stdin(Stdio::null()).stdout(writer(&stdout)).stderr(writer(&stderr)).spawn();
        let child = child.unwrap_or_else(|error| panic!("could not start {:?}: {error}", command.get_program()));
        let description =
            format!("{:?} {:?}, pid {}", command.get_program(), command.get_args().collect::<Vec<_>>(), child.id());
        Self { description, child: Mutex::new(child), stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        // Once a child is reaped, its pid may be a stranger's.
        assert_eq!(self.status(), None, "cannot send {signal}: the process has ended");
        kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("send a signal");
        if signal == Signal::SIGSTOP {
            // Each thread stops only when it is next scheduled, and until then could still commit.
            waitpid(Pid::from_raw(self.pid().cast_signed()), Some(WaitPidFlag::WUNTRACED)).expect("wait for the stop");
        }
    }

    #[track_caller]
    pub fn wait_for_exit(&self, limit: Duration) -> ExitStatus {
        wait_within(limit, "the process to end", || self.status())
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn expect_exit(self, code: i32) -> Self {
        let status = self.wait_for_exit(PATIENCE);
        assert_eq!(status.code(), Some(code), "the process ended with {status}");
        self
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(self) -> Self {
        self.signal(Signal::SIGTERM);
        self.expect_exit(0)
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// The lines of stderr that are JSON.
    pub fn logs(&self) -> Vec<Value> {
        self.stderr().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The first JSON log line that holds `text`, in its message or in any field.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> Value {
        wait_for(&format!("a log line with {text:?}"), || {
            let was_running = self.is_running();
            let found = self.logs().into_iter().find(|line| line.to_string().contains(text));
            assert!(found.is_some() || was_running, "the process ended without logging {text:?}");
            found
        })
    }

    #[track_caller]
    pub fn wait_until_ready(self) -> Self {
        wait_until("/readyz to answer 200", || self.get("/readyz").0 == 200);
        self
    }

    /// Where it serves HTTP.
    #[track_caller]
    pub fn address(&self) -> SocketAddr {
        let listening = self.wait_for_log(r#""message":"listening""#);
        listening["address"].as_str().and_then(|text| text.parse().ok()).expect("a logged address")
    }

    /// The status code and the body.
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        let response = http_get(self.address(), path).unwrap_or_else(|error| panic!("GET {path} failed: {error}"));
        let (head, body) = response.split_once("\r\n\r\n").expect("an HTTP response");
        let status = head.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("a status code");
        (status, body.to_owned())
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let (status, body) = self.get("/metrics");
        assert_eq!(status, 200, "/metrics answered {body}");
        Metrics::parse(&body)
    }

    /// Waits until this process has counted exactly so many records, whatever their outcomes.
    #[track_caller]
    pub fn wait_for_records(&self, count: u64) -> Metrics {
        wait_for_value("pgratchet_records_total", count, || self.metrics().all_records());
        self.metrics()
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("check on a child process")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            let output = self.stdout() + &self.stderr();
            let lines: Vec<&str> = output.lines().collect();
            let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN_ON_FAILURE)..];
            eprintln!("--- last output of {} ---\n{}", self.description, last.join("\n"));
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).expect("read captured output")).into_owned()
}

pub fn http_get(address: SocketAddr, path: &str) -> std::io::Result<String> {
    http(address, &format!("GET {path}"), "")
}

/// `request` is a method and a path. HTTP/1.0, so that the reply is never chunked and ends with the connection.
pub fn http(address: SocketAddr, request: &str, json: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let headers = format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}", json.len());
    stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{json}").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    Ok(response)
}
