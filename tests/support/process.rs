//! Programs, child processes and ports.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use tempfile::TempDir;

/// Cleans up after this test run however it ends, even by SIGKILL. Every `Process` joins its process group.
struct Janitor {
    /// Waits for its input to close, which only the end of this process does.
    shell: Child,
    folder: PathBuf,
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(|| {
    let folder = tempfile::Builder::new().prefix("shardspread-test-").tempdir().unwrap().keep();
    // The kernel sends SIGHUP to a group that loses its parent while a member is stopped, as a frozen Redis server is.
    let script = r#"trap '' HUP; read -r; rm -rf "$0"; kill -KILL 0"#;
    let mut shell = Command::new("bash");
    shell.args(["-c", script]).arg(&folder).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Janitor { shell: shell.spawn().expect("bash is needed"), folder }
});

/// A folder that is removed when it is dropped or, at the latest, when the test run ends.
pub fn scratch_folder() -> TempDir {
    tempfile::tempdir_in(&JANITOR.folder).unwrap()
}

/// A program that the tests need. It is fetched if need be, and the test fails if it cannot be.
pub fn tool(name: &str) -> Command {
    static PATHS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    if let Some(path) = PATHS.lock().get(name) {
        return Command::new(path);
    }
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
    let path = String::from_utf8(found.stdout).unwrap().trim().to_owned();
    PATHS.lock().insert(name.into(), path.clone());
    Command::new(path)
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

/// `name` is a signal's, such as `STOP`.
pub fn signal(process_id: u32, name: &str) {
    run(Command::new("bash").args(["-c", &format!("kill -{name} {process_id}")]), "").ok();
}

/// A child that is killed when this is dropped or, at the latest, when the test run ends.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        command.process_group(JANITOR.shell.id().try_into().unwrap());
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, log: log.into() }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn terminate(&self) {
        signal(self.child.id(), "TERM");
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.exit_within(60).expect("the process did not exit")
    }

    pub fn exit_within(&mut self, seconds: u64) -> Option<ExitStatus> {
        super::within(seconds, || self.child.try_wait().unwrap())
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
