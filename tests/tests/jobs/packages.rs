//! The release archive and the Debian package.

use std::os::unix::process::CommandExt;

use berth_tests::{Sandbox, Signal, binary, repository};

const NOBODY: u32 = 65534;

#[test]
fn both_run_the_quickstart_outside_the_checkout_without_root() {
    let sandbox = Sandbox::new();
    // Packing a debug build with its symbols would take most of the test's time.
    sandbox.launch(sandbox.program("strip").args(["-o", "berth"]).arg(binary())).wait().ok();
    let packer = sandbox.with_env("BERTH_BIN", sandbox.path("berth")).with_env("BERTH_GZIP_LEVEL", "1");
    packer.launch(packer.program(repository().join("packaging/build")).arg("dist")).wait().ok();
    sandbox.shell("cd dist && sha256sum --check SHA256SUMS").ok();
    sandbox.shell("mkdir archive && tar -xf dist/*.tar.gz -C archive --strip-components 1").ok();
    sandbox.shell("dpkg-deb --extract dist/*.deb package && dpkg-deb --field dist/*.deb Depends").ok().says("libc6");

    for prefix in ["archive", "package/usr"] {
        assert!(sandbox.exists(&format!("{prefix}/share/man/man1/berth-up.1.gz")));
        sandbox.berth(&["validate", &format!("{prefix}/lib/systemd/system/berth.service")]).ok();
        sandbox.shell("rm -rf home && mkdir -m 777 home").ok();
        let mut command = sandbox.program(sandbox.path(&format!("{prefix}/bin/berth")));
        command.args(["up", &format!("{prefix}/share/doc/berth/examples/quickstart"), "--listen", "127.0.0.1:0"]);
        command.env("HOME", sandbox.path("home")).env("PATH", "/usr/bin:/bin");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut up = sandbox.launch(&mut command);
        up.await_line("hello from copy 1");
        up.signal(Signal::INT);
        up.wait().ok();
    }
}
