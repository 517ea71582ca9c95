//! The example: working copies of git repositories.

use berth_tests::{Server, repository};

use crate::support::{await_pool, each};

fn example(file: &str) -> String {
    repository().join("examples/working-copies").join(file).to_string_lossy().into_owned()
}

#[test]
fn the_sixth_repository_builds_and_exactly_one_idle_copy_is_reclaimed() {
    let server = Server::start();
    server.shell(&format!("'{}' \"$PWD\"", example("demo.sh"))).ok().says("built alpha").says("built zeta");

    let pool = await_pool(&server, "working-copy", "five idle copies", |pool| pool["idle"] == 5);
    let mut kept: Vec<_> = each(&pool, "resources", "key").iter().filter_map(|key| key.rsplit('/').next()).collect();
    kept.sort_unstable();
    assert_eq!(kept, ["beta", "delta", "epsilon", "gamma", "zeta"]);
    let clones = server.shell(&format!("find '{}' -name .git | wc -l", server.data)).ok();
    assert_eq!(clones.stdout.trim(), "5");
}

#[test]
fn a_merge_conflict_fails_the_request_with_the_message_of_git_and_frees_the_slot() {
    let server = Server::start();
    server.berth(&["pool", "apply", &example("pool.hcl")]).ok();
    let script = "git init -q -b main repo && cd repo && git config user.name t && git config user.email t@localhost
        echo base > file && git add file && git commit -qm base
        git checkout -qb topic && echo topic > file && git commit -qam topic
        git checkout -q main && echo main > file && git commit -qam main";
    server.shell(script).ok();
    let build = |flags: &str| {
        server.shell(&format!(
            r#"berth lease run working-copy --key "$PWD/repo" {flags} -- sh -c 'cat "$BERTH_RESOURCE_DIR/file"'"#
        ))
    };

    build("--holder merger --param merge=topic").exits(75).says("CONFLICT (content): Merge conflict in file");

    assert_eq!(build("--wait never").ok().stdout, "main\n");
    let pool = await_pool(&server, "working-copy", "an idle copy", |pool| pool["idle"] == 1);
    assert_eq!((&pool["used"], &pool["leased"]), (&1.into(), &0.into()));
    server.berth(&["why", "merger"]).ok().says("Merge conflict in file");
    server.berth(&["pool", "status"]).ok().says("Merge conflict in file");
    server.berth(&["dismiss", "merger"]).ok();
    server.berth(&["pool", "status"]).ok().never_says("Merge conflict");
}
