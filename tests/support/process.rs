//! Programs, child processes and ports.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

/// A program that the tests need. It is fetched if need be, and the test fails if it cannot be.
pub fn tool(name: &str) -> Command {
    let found = Command::new("bash")
        .arg(super::repository("tests/support/tool.sh"))
        .arg(name)
        .output()
        .expect("bash is needed");
    assert!(
        found.status.success(),
        "{name} is needed, and could not be fetched: {}",
        String::from_utf8_lossy(&found.stderr)
    );
    Command::new(String::from_utf8(found.stdout).unwrap().trim())
}

pub fn shardspread() -> Command {
    // Cargo names the binary to tests and benchmarks. An example lies in a folder beside it.
    let beside_example = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("shardspread");
    Command::new(option_env!("CARGO_BIN_EXE_shardspread").map_or_else(beside_example, PathBuf::from))
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let output = command.stdin(File::open(&file).unwrap()).output();
    let output = output.unwrap_or_else(|error| panic!("{} is needed: {error}", command.get_program().display()));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
}

/// A child that is killed when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, log: log.into() }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn terminate(&self) {
        run(Command::new("bash").args(["-c", &format!("kill -TERM {}", self.child.id())]), "").ok();
    }

    pub fn wait(&mut self) -> ExitStatus {
        super::within(60, || self.child.try_wait().unwrap()).expect("the process did not exit")
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// From below the range that outgoing connections take theirs from, so none is lost before it is bound.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates =
        std::iter::repeat_with(|| 20_000 + (std::process::id() * 499 + NEXT.fetch_add(1, Ordering::Relaxed)) % 12_000);
    candidates
        .map(|port| u16::try_from(port).unwrap())
        .take(12_000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}
