//! A container engine of the test's own.

use std::{fs, os::unix::net::UnixStream, process::Command};

use crate::{Process, Ran, Sandbox, until};

/// Podman's Docker API, on the socket that the sandbox's `DOCKER_HOST` names. All that it stores is in the sandbox.
///
/// Start it before the agent that is to use it. Its containers are removed when it is dropped.
/// Engines share the default bridge, so give containers the network `none` or `host` where that will do.
pub struct Engine {
    sandbox: Sandbox,
    service: Process,
}

pub(crate) const SOCKET: &str = "engine.sock";

const SETTINGS: &str = r#"[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
runtime = "runc"
"#;

const MAKE_IMAGE: &str = "mkdir -p engine/image/bin engine/image/tmp && cd engine/image && cp /bin/busybox bin/ &&
    for tool in $(bin/busybox --list); do [ -e bin/$tool ] || ln -s busybox bin/$tool; done && tar -cf ../image.tar .";

impl Engine {
    /// Busybox, with its tools in `/bin`.
    pub const IMAGE: &str = "localhost/busybox:test";

    #[track_caller]
    pub fn start(sandbox: &Sandbox) -> Self {
        sandbox.write("engine/containers.conf", SETTINGS);
        fs::create_dir_all(sandbox.path("engine/networks")).expect("the folder is ours");
        sandbox.shell(MAKE_IMAGE).ok();
        let import = ["import", "--change", "ENV PATH=/bin", "engine/image.tar", Self::IMAGE];
        sandbox.launch(podman(sandbox).args(import)).wait().ok();
        Self { sandbox: sandbox.clone(), service: serve(sandbox) }
    }

    /// Its containers run on.
    pub fn kill(&mut self) {
        self.service.kill();
    }

    #[track_caller]
    pub fn revive(&mut self) {
        self.service = serve(&self.sandbox);
    }

    /// Runs `podman` on this engine's store.
    #[track_caller]
    pub fn podman(&self, arguments: &[&str]) -> Ran {
        self.sandbox.launch(podman(&self.sandbox).args(arguments)).wait()
    }

    /// The ids of its containers, running or not.
    #[track_caller]
    pub fn containers(&self) -> Vec<String> {
        self.podman(&["ps", "--all", "--quiet"]).ok().stdout.lines().map(str::to_owned).collect()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = podman(&self.sandbox).args(["rm", "--all", "--force", "--time", "0"]).output();
    }
}

#[track_caller]
fn serve(sandbox: &Sandbox) -> Process {
    let socket = sandbox.path(SOCKET);
    let serve = ["system", "service", "--time", "0", &format!("unix://{socket}")];
    let mut service = sandbox.launch(podman(sandbox).args(serve));
    until("the engine listens", || {
        assert!(service.is_running(), "the engine has ended: {}", service.so_far());
        UnixStream::connect(&socket).is_ok()
    });
    service
}

fn podman(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.program("podman");
    command.env("CONTAINERS_CONF", sandbox.path("engine/containers.conf")).args(["--storage-driver", "vfs"]);
    let folders = [("--root", "root"), ("--runroot", "run"), ("--tmpdir", "tmp"), ("--network-config-dir", "networks")];
    for (flag, folder) in folders {
        command.args([flag, &sandbox.path(&format!("engine/{folder}"))]);
    }
    command
}
