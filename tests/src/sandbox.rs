//! A temporary folder to run programs in.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io, mem,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    ptr,
    sync::{
        Arc, LazyLock,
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
        // Some tasks run as other users.
        rustix::process::umask(0o022.into());
        let directory = tempfile::Builder::new().prefix("berth-").rand_bytes(10).tempdir().expect("a temporary folder");
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).expect("the folder is ours");
        fs::create_dir(directory.path().join(".output")).expect("the folder is ours");
        // Tests wait for messages that a `RUST_LOG` meant for another program would silence.
        let inherited = [("PATH", "PATH"), ("RUST_LOG", "BERTH_TEST_LOG"), ("RUST_BACKTRACE", "RUST_BACKTRACE")];
        let mut env: Vec<_> =
            inherited.into_iter().filter_map(|(name, source)| Some((name.into(), env::var_os(source)?))).collect();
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
        // SAFETY: it makes only calls that are allowed between fork and exec.
        unsafe { command.pre_exec(reset_signals) };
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

/// Under `nohup`, or in the background of a script, programs would inherit signals that are ignored.
fn reset_signals() -> io::Result<()> {
    // SAFETY: the default action needs no handler, and the set outlives the calls that use it.
    unsafe {
        for signal in 1..=libc::SIGSYS {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
    Ok(())
}

pub fn binary() -> PathBuf {
    let path = env::var_os("BERTH_BIN").map_or_else(|| repository().join("target/debug/berth"), PathBuf::from);
    fs::canonicalize(&path).unwrap_or_else(|_| panic!("{} is missing: run `cargo build` first", path.display()))
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in the repository")
}

/// A loopback port that is free now, and lies below those that berth and the kernel hand out. No two tests get the same.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..9000).into());
    let next = || 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 9000) as u16;
    let mut candidates = std::iter::repeat_with(next).take(1000);
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free port")
}
