//! The hard rules that a new pod gets.

use super::*;

/// The hard rules for the first shard's last member, and what was weakened. `anti` is anti-affinity
/// between admitted pods, and `guard` is that against pods which missed the webhook.
fn hard_rules(problem: &Problem, rules_of_pod: &Rules) -> String {
    let selector = Selector::from(Labels::from_iter([("app", "db")]));
    let siblings = Siblings {
        only_copies: Vec::new(),
        for_spreads: selector.clone(),
        by_native_labels: Some(selector.clone()),
        sharding_fingerprint: Some("".into()),
        workload: selector,
    };
    let slot = last(problem);
    let Injection { rules, weakenings, .. } = problem.injection(&NewPod {
        slot,
        siblings: &siblings,
        own_rules: rules_of_pod,
        planned: problem.plan().node(slot).as_slice(),
        strictness: Strictness::Hard,
        fails_closed: false,
        label_of: &|_, key| (key == "app").then_some("db"),
    });
    let short = |key: &str| key.rsplit('/').next().unwrap().replace("hostname", "node");
    let mut parts: Vec<_> =
        rules.spread.iter().map(|spread| format!("{}<={}", short(&spread.topology_key), spread.max_skew)).collect();
    parts.extend(rules.anti_affinity.iter().map(|term| {
        if term.spares_admitted_pods() { "guard".into() } else { format!("anti-{}", short(&term.topology_key)) }
    }));
    parts.extend(rules.node_requirements.iter().map(|rule| format!("not-{}", rule.values.join("-"))));
    parts.extend(weakenings.iter().map(|weakening| format!("{weakening:?}").split('(').next().unwrap().to_owned()));
    parts.join(" ")
}

#[test]
fn each_situation_gets_its_rules() {
    let default = Policy::default();
    let declared = |zones: &[&str]| with(|policy| policy.zones = zones.iter().map(|zone| (*zone).into()).collect());
    let spread = with(|policy| policy.mechanism = Mechanism::Spread);
    for (nodes, shards, policy, expected) in [
        ("a1 b1 c1", "? ? ?", &default, "zone<=1 node<=1 guard"),
        ("a1 b1 c1", "a1 b1 ?", &default, "zone<=1 node<=1 guard"),
        ("a1 a2 b1 b2 c1 c2", "a1 a2 b1 c1 ?", &default, "zone<=2 node<=1 guard"),
        ("a1 a2 a3", "? ? ?", &default, "node<=1 guard"),
        ("x1 x2 x3", "? ? ?", &default, "node<=1 guard"),
        ("a1 a2 b1", "@a ?", &default, "zone<=1 node<=1 guard not-a"),
        ("a1 a2 b1", "a1@a ?", &default, "zone<=1 node<=1 guard not-a"),
        ("a1 a2 a3", "@a1 ?", &default, "node<=1 guard not-a1"),
        ("a1 b1 c1", "a1@a1 b1@b1 c1@c1 ?", &default, "zone<=2 node<=1 guard not-a1-b1-c1"),
        ("a1 b1 c1", "a1@a b1@b c1@c ?", &default, "zone<=2 node<=1 guard not-a1-b1-c1"),
        ("a1 b1 b2", "@c ?", &default, "zone<=1 node<=1 guard not-c"),
        ("a1 a2 b1 c1", "a1 b1 @a", &default, "node<=1 guard VolumeWins"),
        ("a1 a2 b1 c1", "a1 b1 @a1", &default, "VolumeWins VolumeWins"),
        ("a1 a2 b1 c1", "a1+ b1 @a1", &default, "VolumeWins VolumeWins"),
        ("a1 a2 b1 c1", "@a @a @a", &default, "VolumeWins VolumeWins"),
        ("a1 a2 b1 c1", "a1@a a2@a ?", &default, "node<=1 anti-zone guard not-a not-a1-a2"),
        ("a1 a2 b1 c1", "a1@a a2@a @b", &default, "node<=1 guard not-a not-a1-a2"),
        ("a1 b1 c1", "a1 b1 @c9", &default, "zone<=1 node<=1 guard"),
        ("a1 a2 b1 b2", "a1 b1 ?", &with(|policy| policy.zone = Mode::Required), "zone<=1 node<=1 guard"),
        ("a1 b1", "a1 ?", &with(|policy| policy.zone = Mode::Preferred), "node<=1 guard"),
        ("a1 b1", "a1 b1 ?", &with(|policy| policy.node = Mode::Balanced), "zone<=2 node<=2"),
        ("a1 b1", "? ?", &with(|policy| (policy.node, policy.zone) = (Mode::Off, Mode::Off)), ""),
        ("a1 b1", "? ?", &with(|policy| policy.max_per_node = Some(3)), "node<=3 zone<=1 anti-node guard"),
        (
            "a1 b1",
            "b1 @a | a1",
            &with(|policy| policy.max_per_node = Some(1)),
            "node<=1 guard not-b VolumeOverMaxPerNode",
        ),
        (
            "a1 a2! b1",
            "b1 @a | a1",
            &with(|policy| policy.max_per_node = Some(1)),
            "node<=1 guard not-b VolumeOverMaxPerNode",
        ),
        ("a1 b1 c1", "? ? ?", &spread, "zone<=1 node<=1"),
        ("a1 a2 b1", "? ? ?", &spread, "zone<=2 node<=1 guard"),
        ("a1 a2 b1", "a1 b1 ?", &declared(&["a", "b", "c"]), "zone<=1 node<=1 guard"),
        ("a1 b1 d1", "? ?", &declared(&["a", "b"]), "zone<=1 node<=1 guard not-d"),
        ("a1 b1 x1", "a1 b1 ?", &default, "node<=1 anti-zone guard not-a-b"),
        ("a1/p a2/q", "a1 ?", &racks(), "rack<=1 node<=1 guard"),
        ("a1 a2", "a1 ?", &racks(), "node<=1 guard NoLabel"),
        ("a1# b1# c1#", "? ? ?", &default, "zone<=1 node<=1 guard"),
    ] {
        assert_eq!(hard_rules(&problem(nodes, shards, policy), &Rules::default()), expected, "{shards} on {nodes}");
    }
}

#[test]
fn a_key_that_the_pod_already_spreads_on_gets_no_second_spread() {
    let rules_of_pod = Rules { spread: vec![Spread::cap(&ZONE.into(), 9, &Selector::default())], ..Rules::default() };
    assert_eq!(hard_rules(&problem("a1 b1", "? ?", &Policy::default()), &rules_of_pod), "node<=1 anti-zone guard");
    assert_eq!(hard_rules(&problem("a1 a2 b1", "? ? ?", &Policy::default()), &rules_of_pod), "node<=1 guard NoSpread");
    let spread = with(|policy| policy.mechanism = Mechanism::Spread);
    assert_eq!(hard_rules(&problem("a1 b1", "? ?", &spread), &rules_of_pod), "node<=1 NoSpread");
}
