//! A `podferry run` process.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{BUSYBOX, Tenant, eventually, until};

/// The first node's, where the API servers are too.
pub const ADDRESS: &str = "10.200.0.1";
/// No node port answers at it.
pub const OWN_ADDRESS: &str = "10.200.0.9";

/// What `--metrics-listen` serves on this port of loopback. Empty unless it answers with success.
pub fn page(port: u16, path: &str) -> String {
    let url = format!("http://127.0.0.1:{port}{path}");
    String::from_utf8(Command::new("curl").args(["--silent", "--fail", &url]).output().unwrap().stdout).unwrap()
}

/// Dropping it is `kill -9`. In a failed test, that also prints its log.
pub struct Podferry {
    child: Child,
    folder: TempDir,
}

impl Podferry {
    /// Starts it on a tenant's ports, and waits for nothing.
    pub fn spawn(tenant: &Tenant, flags: &[String], config: Value) -> Self {
        Self::spawn_at(tenant.port, flags, config)
    }

    pub fn spawn_at(port: u16, flags: &[String], config: Value) -> Self {
        Self::spawn_command(Command::new(env!("CARGO_BIN_EXE_podferry")), port, flags, config)
    }

    pub fn spawn_command(mut program: Command, port: u16, flags: &[String], config: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let child = program
            .args(["run", "--config=config.json", "--helper-image", BUSYBOX])
            .arg(format!("--listen={OWN_ADDRESS}:{port}"))
            .args(flags)
            .current_dir(&folder)
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        Self { child, folder }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Where it runs, with its `config.json`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Does something, and waits until `part` is in the log once more than before.
    #[track_caller]
    pub fn logs_anew(&mut self, part: &str, act: impl FnOnce(&Self)) {
        let before = self.log().matches(part).count();
        act(self);
        let look = || {
            assert_eq!(self.child.try_wait().unwrap(), None, "podferry has ended");
            self.log().matches(part).count()
        };
        until(&format!("another {part:?} in podferry's log"), look, |count| *count > before);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Waits for `part` in the log of a process that keeps running.
    #[track_caller]
    pub fn wait_for_log(&mut self, part: &str) {
        let look = || {
            assert_eq!(self.child.try_wait().unwrap(), None, "podferry has ended");
            self.log()
        };
        until(&format!("{part:?} in podferry's log"), look, |log| log.contains(part));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually("podferry to end", || self.child.try_wait().unwrap().ok_or("it runs"))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM.
    #[track_caller]
    pub fn terminate(mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_for_exit()
    }
}

impl Drop for Podferry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("podferry's log:\n{log}");
        } else {
            assert!(!log.contains("' panicked at"), "podferry panicked:\n{log}");
        }
    }
}
