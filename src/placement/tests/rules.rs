use super::*;

/// The hard rules for the first shard's last member, and what was conceded.
fn hard_rules(problem: &Problem, own: &Rules) -> String {
    let selector = Selector::from(Labels::from_iter([("app", "db")]));
    let siblings =
        Siblings { counted: selector.clone(), repelled: vec![selector.clone()], present: None, workload: selector };
    let slot = problem.slots_of(0).last().unwrap().0;
    let newcomer =
        Newcomer { slot, siblings: &siblings, own, is_interchangeable: false, is_unbound: false, must_not_wait: false };
    let Injection { rules, concessions, .. } = problem.injection(&problem.plan(), &newcomer);
    let short = |key: &str| key.rsplit('/').next().unwrap().replace("hostname", "node");
    let mut parts: Vec<_> =
        rules.spread.iter().map(|spread| format!("{}<={}", short(&spread.topology_key), spread.max_skew)).collect();
    parts.extend(rules.anti_affinity.iter().map(|term| format!("anti-{}", short(&term.topology_key))));
    parts.extend(rules.node_requirements.iter().map(|rule| format!("not-{}", rule.values.join("-"))));
    parts.extend(concessions.iter().map(|concession| format!("{concession:?}").split('(').next().unwrap().to_owned()));
    parts.join(" ")
}

#[test]
fn each_situation_gets_its_rules() {
    let default = Policy::default();
    let declared = |zones: &[&str]| with(|policy| policy.zones = zones.iter().map(|zone| (*zone).into()).collect());
    let spread = with(|policy| policy.mechanism = Mechanism::Spread);
    for (nodes, shards, policy, expected) in [
        ("a1 b1 c1", "? ? ?", &default, "zone<=1 anti-node"),
        ("a1 b1 c1", "a1 b1 ?", &default, "zone<=1 anti-node not-a-b"),
        ("a1 a2 b1 b2 c1 c2", "a1 a2 b1 c1 ?", &default, "zone<=2 anti-node not-a"),
        ("a1 a2 a3", "? ? ?", &default, "anti-node"),
        ("x1 x2 x3", "? ? ?", &default, "anti-node"),
        ("a1 a2 b1", "@a ?", &default, "zone<=1 anti-node not-a"),
        ("a1 a2 a3", "@a1 ?", &default, "anti-node not-a1"),
        ("a1 b1 b2", "@c ?", &default, "zone<=1 anti-node not-c"),
        ("a1 a2 b1 c1", "a1 b1 @a", &default, "anti-node VolumeWins"),
        ("a1 a2 b1 c1", "a1 b1 @a1", &default, "VolumeWins VolumeWins"),
        ("a1 a2 b1 c1", "a1+ b1 @a1", &default, "anti-node VolumeWins"),
        ("a1 a2 b1 c1", "@a @a @a", &default, "VolumeWins VolumeWins"),
        ("a1 b1 c1", "a1 b1 @c9", &default, "zone<=1 anti-node not-a-b"),
        ("a1 a2 b1 b2", "a1 b1 ?", &with(|policy| policy.zone = Mode::Required), "zone<=1 anti-node NoPlace"),
        ("a1 b1", "a1 ?", &with(|policy| policy.zone = Mode::Preferred), "anti-node"),
        ("a1 b1", "a1 b1 ?", &with(|policy| policy.node = Mode::Balanced), "zone<=2 node<=2"),
        ("a1 b1", "? ?", &with(|policy| (policy.node, policy.zone) = (Mode::Off, Mode::Off)), ""),
        ("a1 b1", "? ?", &with(|policy| policy.max_per_node = Some(3)), "node<=3 zone<=1 anti-node"),
        ("a1 b1 c1", "? ? ?", &spread, "zone<=1"),
        ("a1 a2 b1", "? ? ?", &spread, "zone<=2 anti-node"),
        ("a1 a2 b1", "a1 b1 ?", &declared(&["a", "b", "c"]), "zone<=1 anti-node not-a-b NoPlace"),
        ("a1 b1 d1", "? ?", &declared(&["a", "b"]), "zone<=1 anti-node not-d"),
        ("a1 b1 x1", "a1 b1 ?", &default, "anti-zone anti-node"),
        ("a1/p a2/q", "a1 ?", &racks(), "rack<=1 anti-node not-p"),
        ("a1 a2", "a1 ?", &racks(), "anti-node NoLabel"),
        ("a1# b1# c1#", "? ? ?", &default, "zone<=1 anti-node NoPlace"),
    ] {
        assert_eq!(hard_rules(&problem(nodes, shards, policy), &Rules::default()), expected, "{shards} on {nodes}");
    }
}

#[test]
fn a_key_that_the_pod_already_spreads_on_gets_no_second_spread() {
    let own = Rules { spread: vec![Spread::cap(&ZONE.into(), 9, &Selector::default())], ..Rules::default() };
    assert_eq!(hard_rules(&problem("a1 b1", "? ?", &Policy::default()), &own), "anti-zone anti-node");
    assert_eq!(hard_rules(&problem("a1 a2 b1", "? ? ?", &Policy::default()), &own), "anti-node NoSpread");
    let spread = with(|policy| policy.mechanism = Mechanism::Spread);
    assert_eq!(hard_rules(&problem("a1 b1", "? ?", &spread), &own), "anti-node NoSpread");
}
