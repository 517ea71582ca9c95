use berth_domain::{
    Event,
    job::JobEvent,
    spec::{Affinity, Port, Spread, Volume},
};

use super::*;

fn racked(racks: &[&str]) -> Rig {
    let mut rig = Rig::without_nodes();
    for (number, rack) in racks.iter().enumerate() {
        let mut node = FakeNode::new(&format!("{rack}{number}"));
        node.info.meta.insert("rack".into(), rack.to_string());
        rig.add_node(node);
    }
    rig
}

fn racks(rig: &Rig, job: &str) -> String {
    nodes(rig, job).iter().map(|node| &node[..1]).collect()
}

#[test]
fn jobs_are_packed_and_a_groups_own_are_kept_apart() {
    let mut rig = with_nodes(3);
    rig.run(sized("first", 1, 30_000));
    rig.run(sized("second", 1, 30_000));
    assert_eq!(nodes(&rig, "first"), nodes(&rig, "second"));
    rig.run(counted("web", 3));
    assert_eq!(nodes(&rig, "web"), ["n1", "n2", "n3"]);
}

#[test]
fn freed_room_goes_by_priority_in_the_step_that_frees_it() {
    let mut rig = Rig::new();
    rig.run(with(sized("holder", 1, 60_000), |spec| spec.kind = berth_domain::spec::JobKind::Batch));
    rig.run(sized("early", 1, 60_000));
    rig.run(with(sized("urgent", 1, 60_000), |spec| spec.priority = 90));
    assert_eq!(blocked(&rig, "urgent"), "memory (60000 MB) is short on node n1");
    rig.end("holder", exited(0));
    let has = |record: &berth_domain::Record, test: fn(&JobEvent) -> bool| {
        record.events.iter().any(|event| matches!(event, Event::Job(_, event) if test(event)))
    };
    let freeing =
        rig.records.iter().rfind(|record| has(record, |event| matches!(event, JobEvent::Ended { .. }))).unwrap();
    assert!(has(freeing, |event| matches!(event, JobEvent::Placed(_))));
    assert_eq!(
        (rig.state("urgent"), rig.state("early"), blocked(&rig, "urgent").as_str()),
        ("active", "activating", "")
    );
}

#[test]
fn a_job_that_no_node_suits_is_placed_when_one_joins() {
    for others in [0, 1, 40] {
        let mut rig = with_nodes(others);
        let volume = Volume { source: "data".into(), read_only: false };
        rig.run(with(service("db"), |spec| drop(spec.groups[0].volumes.insert("data".into(), volume))));
        let expected = if others == 0 { "no node has joined" } else { "the writable host volume data is missing on" };
        assert!(blocked(&rig, "db").starts_with(expected), "{}", blocked(&rig, "db"));
        let mut node = FakeNode::new("store");
        node.info.host_volumes.insert("data".into(), false);
        rig.add_node(node);
        assert_eq!(nodes(&rig, "db"), ["store"]);
    }
}

#[test]
fn a_large_cell_is_filled_to_the_last_place() {
    let mut rig = with_nodes(60);
    rig.replayed = None;
    rig.run(sized("wide", 181, 30_000));
    assert_eq!((live(&rig, "wide").len(), rig.job("wide").summary()[0].queued), (180, 1));
    assert!(blocked(&rig, "wide").contains("is short on 60 nodes (n1, n10, n11 and 57 more)"));
}

#[test]
fn each_operator_admits_what_it_should() {
    use Operator::*;
    let cases = [
        (Equal, "linux", "linux", true),
        (NotEqual, "linux", "linux", false),
        (Less, "9", "10", true),
        (Less, "b9", "b10", false),
        (GreaterOrEqual, "2.5", "2.50", true),
        (Regexp, "web-12", "^web-[0-9]+$", true),
        (Version, "6.1.0", ">= 5.10, < 7", true),
        (Version, "1.9.2", "~> 1.4", true),
        (Version, "1.5.0", "~> 1.4.1", false),
        (Version, "2.0.0-beta", ">= 1.0", false),
        (Semver, "2.0.0-beta", ">= 1.0.0", true),
        (SetContains, "a, b,c", "c,a", true),
        (SetContains, "a,b", "a,d", false),
        (SetContainsAny, "a,b", "a,d", true),
        (IsNotSet, "x", "", false),
    ];
    let is_placed = |has: Option<&str>, operator, value| {
        let (mut rig, mut node) = (Rig::without_nodes(), FakeNode::new("n1"));
        node.info.meta.extend(has.map(|has| ("a-b".to_owned(), has.to_owned())));
        rig.add_node(node);
        rig.run(with(service("web"), |spec| spec.constraints.push(rule("${meta[\"a-b\"]}", operator, value))));
        rig.state("web") == "active"
    };
    for (operator, has, value, expected) in cases {
        assert_eq!(is_placed(Some(has), operator, value), expected, "{has} {operator} {value}");
        assert_eq!(
            is_placed(None, operator, value),
            matches!(operator, NotEqual | IsNotSet),
            "nothing {operator} {value}"
        );
    }
}

#[test]
fn a_rule_that_can_never_hold_is_refused() {
    for (operator, value) in [(Operator::Regexp, "("), (Operator::Version, "newest"), (Operator::DistinctProperty, "0")]
    {
        let spec = with(service("web"), |spec| spec.constraints.push(rule("${meta.x}", operator, value)));
        assert!(spec.check().unwrap_err().to_string().contains(value));
    }
}

#[test]
fn datacenters_are_patterns() {
    let mut rig = Rig::new();
    rig.run(with(service("near"), |spec| spec.datacenters = vec!["eu".into(), "d*1".into()]));
    rig.run(with(service("far"), |spec| spec.datacenters = vec!["us-*".into()]));
    assert_eq!(
        (rig.state("near"), blocked(&rig, "far").as_str()),
        ("active", "its datacenters (us-*) rule out node n1")
    );
}

#[test]
fn distinct_hosts_and_properties_bound_the_count() {
    let mut rig = racked(&["a", "a", "b"]);
    rig.run(with(counted("hosts", 4), |spec| spec.constraints.push(rule("", Operator::DistinctHosts, "true"))));
    rig.run(with(counted("racks", 3), |spec| {
        spec.constraints.push(rule("${meta.rack}", Operator::DistinctProperty, ""))
    }));
    assert_eq!((racks(&rig, "hosts"), racks(&rig, "racks")), ("aab".into(), "ab".into()));
    assert!(blocked(&rig, "hosts").starts_with("distinct_hosts rules out"));
}

#[test]
fn affinities_and_spreads_steer() {
    let mut rig = racked(&["a", "a", "a", "b", "c"]);
    let spread = |targets: &[(&str, u8)]| Spread {
        attribute: "${meta.rack}".into(),
        targets: targets.iter().map(|(rack, percent)| (rack.to_string(), *percent)).collect(),
        ..Spread::default()
    };
    rig.run(with(counted("even", 6), |spec| spec.spreads.push(spread(&[]))));
    rig.run(with(counted("aimed", 10), |spec| spec.spreads.push(spread(&[("b", 70), ("c", 30)]))));
    rig.run(with(service("drawn"), |spec| {
        spec.affinities.push(Affinity { rule: rule("${meta.rack}", Operator::Equal, "c"), weight: 50 })
    }));
    assert_eq!([racks(&rig, "even"), racks(&rig, "aimed"), racks(&rig, "drawn")], ["aabbcc", "bbbbbbbccc", "c"]);
}

#[test]
fn dynamic_ports_are_distinct_and_in_range() {
    let mut rig = Rig::new();
    let ports = ["a", "b"].map(|label| Port { label: label.into(), ..Port::default() });
    rig.run(with(counted("web", 100), |spec| spec.groups[0].network.ports = ports.into()));
    let ports: std::collections::BTreeSet<_> =
        live(&rig, "web").iter().flat_map(|it| it.placement.ports.clone()).collect();
    assert_eq!(ports.range(20_000..=32_000).count(), 200);
}

#[test]
fn a_replacement_avoids_the_node_on_which_it_failed() {
    let mut rig = with_nodes(2);
    rig.run(web(1));
    let before = nodes(&rig, "web");
    rig.end("web", exited(1));
    rig.advance(berth_domain::Span::minutes(1));
    assert_ne!(nodes(&rig, "web"), before);
}
