//! Nodes that are drained, cut off and brought back.

use berth_tests::{allocations, is_alive, job_file, pids, until};

use crate::rig::{NODES, address_of, ready_on, with_fleet};

const SORTED: [&str; 3] = ["one", "three", "two"];

#[test]
fn a_node_that_is_cut_off_has_its_work_replaced_and_stops_its_copy_when_it_returns() {
    with_fleet(&["--node-ttl", "10s"], |fleet| {
        fleet.berth(&["run", "web.nomad", "--var", "release=first"]).ok();
        let before = fleet.job("web");
        assert_eq!(ready_on(&before), SORTED);
        let on_two =
            allocations(&before, "running").into_iter().find(|allocation| allocation["node"] == "two").unwrap();
        let stranded = on_two["tasks"][0]["pid"].as_u64().unwrap() as u32;

        fleet.unplug("two");
        fleet.await_node("two", "down");
        let replaced = fleet.await_job("web", "three copies are ready", |job| ready_on(job).len() == 3);
        assert!(!ready_on(&replaced).contains(&"two"), "{replaced:#}");
        assert!(allocations(&replaced, "lost").iter().any(|lost| lost["id"] == on_two["id"]), "{replaced:#}");
        assert!(!fleet.pages().contains("first two"));
        assert!(is_alive(stranded), "a task that holds no lease outlives its node's link");
        fleet.berth(&["status"]).ok().says("node two");

        fleet.plug_in("two");
        fleet.await_node("two", "up");
        until("the extra copy has stopped", || !is_alive(stranded));
        assert_eq!(pids(&fleet.job("web")), pids(&replaced), "the replacements stay");
    });
}

#[test]
fn a_drained_node_empties_and_takes_work_again_only_when_it_is_eligible() {
    with_fleet(&[], |fleet| {
        fleet.run_job(&job_file("probe", "exec sleep 600", [r#"type = "system""#, "", ""]));
        fleet.berth(&["run", "web.nomad", "--var", "release=first"]).ok();
        let probe = fleet.await_job("probe", "it runs everywhere", |job| ready_on(job) == SORTED);
        let before = [pids(&probe), pids(&fleet.job("web"))].concat();

        fleet.berth(&["node", "drain", "three"]).ok().says("drained");
        let node = fleet.berth(&["node", "status", "three", "--json"]).ok().json();
        assert_eq!((&node["allocations"], &node["eligible"]), (&serde_json::json!([]), &false.into()));
        assert_eq!(before.iter().filter(|pid| !is_alive(**pid)).count(), 2, "only that node's tasks have ended");
        let web = fleet.await_job("web", "three copies are ready", |job| ready_on(job).len() == 3);
        assert!(!ready_on(&web).contains(&"three"), "{web:#}");

        fleet.berth(&["node", "eligibility", "three", "--enable"]).ok();
        fleet.await_job("probe", "it is back", |job| ready_on(job) == SORTED);
    });
}

#[test]
fn output_and_exec_reach_the_node_that_a_constraint_chose() {
    with_fleet(&[], |fleet| {
        let listed = fleet.berth(&["node", "status"]).ok();
        NODES.iter().fold(listed, |listed, node| listed.says(&address_of(node)));

        let rack = "constraint {\n attribute = \"${meta.rack}\"\n value = \"rack-two\"\n }";
        let script =
            "ip -brief address show eth0; until [ -e local/go ]; do sleep 0.1; done; echo later; exec sleep 600";
        fleet.write("where.nomad", job_file("where", script, [rack, "", ""]));
        fleet.berth(&["run", "where.nomad"]).ok();

        let mut logs = fleet.spawn(&["logs", "-f", "where"]);
        logs.await_line(&address_of("two"));
        fleet.berth(&["exec", "where", "--", "touch", "local/go"]).ok();
        logs.await_line("later");
        fleet.berth(&["stop", "where"]).ok();
        logs.wait().ok();
    });
}
