//! A temporary folder to run programs in.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use tempfile::TempDir;

use crate::{Process, Ran, engine, stragglers};

/// The working folder and the home of the programs that it starts, which inherit only `PATH` and a few settings.
///
/// When the last clone is dropped, every process that still uses the folder is killed, with its descendants.
#[derive(Clone)]
pub struct Sandbox {
    folder: Arc<Folder>,
    env: Vec<(OsString, OsString)>,
}

struct Folder {
    directory: TempDir,
    processes: AtomicU32,
}

impl Sandbox {
    pub fn new() -> Self {
        let directory = tempfile::Builder::new().prefix("berth-").rand_bytes(10).tempdir().expect("a temporary folder");
        // Some tasks run as other users.
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).expect("the folder is ours");
        fs::create_dir(directory.path().join(".output")).expect("the folder is ours");
        let inherited = ["PATH", "RUST_LOG", "RUST_BACKTRACE"].into_iter();
        let mut env: Vec<_> = inherited.filter_map(|name| Some((name.into(), env::var_os(name)?))).collect();
        env.push(("HOME".into(), directory.path().into()));
        // No test may reach the machine's own engine.
        env.push(("DOCKER_HOST".into(), format!("unix://{}/{}", directory.path().display(), engine::SOCKET).into()));
        Self { folder: Arc::new(Folder { directory, processes: 0.into() }), env }
    }

    /// The same folder, with one more variable for its programs.
    pub fn with_env(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut sandbox = self.clone();
        sandbox.env.push((name.into(), value.as_ref().into()));
        sandbox
    }

    pub fn root(&self) -> &Path {
        self.folder.directory.path()
    }

    /// The absolute path, as text to put in a file or an argument.
    pub fn path(&self, relative: &str) -> String {
        self.root().join(relative).display().to_string()
    }

    /// Makes the file and its folders, and returns its absolute path.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> String {
        let file = self.root().join(relative);
        fs::create_dir_all(file.parent().expect("it is inside the folder")).expect("the folder is ours");
        fs::write(file, content).expect("the folder is ours");
        self.path(relative)
    }

    /// Empty if the file is missing.
    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.root().join(relative)).unwrap_or_default()).into_owned()
    }

    pub fn exists(&self, relative: &str) -> bool {
        self.root().join(relative).exists()
    }

    /// Runs `berth` to its end.
    #[track_caller]
    pub fn berth(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).wait()
    }

    /// Starts `berth` in the background.
    pub fn spawn(&self, arguments: &[&str]) -> Process {
        self.launch(self.program(binary()).args(arguments))
    }

    /// Runs a script to its end, with `berth` on its `PATH`.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Ran {
        self.launch(self.program("sh").args(["-c", script])).wait()
    }

    /// A command to adjust and then [`Self::launch`].
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = OsString::from(binary().parent().expect("the binary is in a folder"));
        path.extend([":".into(), env::var_os("PATH").unwrap_or_default()]);
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.clone()).env("PATH", path).current_dir(self.root()).stdin(Stdio::null());
        command
    }

    pub fn launch(&self, command: &mut Command) -> Process {
        let number = self.folder.processes.fetch_add(1, Ordering::Relaxed);
        Process::start(self.clone(), command, format!(".output/{number}"))
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        stragglers::kill_users_of(self.directory.path());
    }
}

pub fn binary() -> PathBuf {
    let path = env::var_os("BERTH_BIN").map_or_else(|| repository().join("target/debug/berth"), PathBuf::from);
    fs::canonicalize(&path).unwrap_or_else(|_| panic!("{} is missing: run `cargo build` first", path.display()))
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in the repository")
}

/// A loopback port that is free now, and lies below those that berth and the kernel hand out.
pub fn free_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(10_000..19_000)).take(1000);
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free port")
}
