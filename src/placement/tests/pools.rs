//! Which zones count, and what a member waits for.

use super::*;

/// `key=a,b` requires one of those values, `key!=a` any other, and `key:a` is a label of the pool's nodes.
fn rule(text: &str) -> Requirement {
    let (key, values) = text.split_once(['=', ':']).unwrap();
    let (key, operator) = key.strip_suffix('!').map_or((key, Operator::In), |key| (key, Operator::NotIn));
    Requirement::new(if key == "zone" { ZONE } else { key }, operator, values.split(',').map(Text::from))
}

/// Rules, `#` for a taint, and `subnets=a,b` for its node class. Pools are separated by `|`.
fn pools(text: &str) -> Vec<NodePool> {
    let pool = |(text, name): (&str, char)| {
        let mut pool = NodePool { name: name.to_string().into(), ..NodePool::default() };
        for word in text.split_whitespace().filter(|word| *word != "any") {
            match word.split_once(':') {
                _ if word == "#" => pool.taints = node("a1#").taints,
                _ if word.starts_with("subnets") => pool.class_zones = Some(rule(word).values),
                Some(label) => pool.labels = Labels::from_iter([label]),
                None => pool.requirements.push(rule(word)),
            }
        }
        pool
    };
    text.split('|').filter(|text| !text.is_empty()).zip('p'..).map(pool).collect()
}

/// A known zone is its name, with its pool or `!` if it is declared. A guessed one ends in `?`.
fn zones(problem: &Problem) -> String {
    let shown = problem.zones(last(problem)).into_iter().map(|(name, basis)| {
        let suffix = match basis {
            WhyDomainCounts::UsableNode | WhyDomainCounts::Down => "",
            WhyDomainCounts::Declared => "!",
            WhyDomainCounts::NodePool(pool) => pool,
            WhyDomainCounts::Guessed => "?",
        };
        format!("{}{suffix}", name.map_or("", Text::as_str))
    });
    shown.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_zone_counts_if_a_node_that_the_pod_can_use_is_there_or_can_come() {
    for (nodes, offered, of_pod, expected) in [
        ("a1 a2 a3", "", "", "a"),
        ("a1 a2 a3 b1#", "", "", "a"),
        ("a1 a2 b1#", "", "", "a b?"),
        ("a1# b1# c1#", "", "", "a? b? c?"),
        ("a1# b1# c1#", "", "zone!=c", "a? b?"),
        ("a1", "zone=a,b,c", "", "ap bp cp"),
        ("", "zone=a,b,c", "", "ap bp cp"),
        ("a1 a2 a3", "subnets=a,b,c", "", "ap bp cp"),
        ("a1", "zone!=c subnets=a,b,c", "", "ap bp"),
        ("a1", "zone=a,b,d subnets=a,b,c", "", "ap bp"),
        ("a1", "zone=a,b,c", "zone=a,b", "ap bp"),
        ("a1 c1#", "zone=a,b | zone=c #", "", "ap bp"),
        ("", "zone=a pool:web | zone=b,c pool:db", "pool=db", "bq cq"),
        ("", "zone=a,b | zone=b,c pool=db,web", "pool=db", "bq cq"),
        ("", "zone=a,b kubernetes.io/arch=arm64 | zone=c,d", "kubernetes.io/arch=amd64", "cq dq"),
        ("a1 a2 a3", "any", "", "a ? ?"),
        ("a1 b1 c1", "any", "", "a b c"),
        ("a1 a2 a3", "any", "zone=a", "a"),
    ] {
        let terms = of_pod.split_whitespace().map(|text| rule(text).into()).collect();
        let needs = PodNeeds { filter: NodeFilter { terms, ..NodeFilter::default() }.into(), ..PodNeeds::default() };
        let problem = problem_with(nodes, pools(offered), &needs, "? ? ?", &Policy::default());
        assert_eq!(zones(&problem), expected, "{nodes} under {offered:?}, for a pod with {of_pod:?}");
    }
}

#[test]
fn a_bare_number_beside_named_zones_is_no_zone() {
    for (nodes, expected) in [("a1 b1 01 02", "a b"), ("11 21 31", "1 2 3")] {
        assert_eq!(zones(&problem(nodes, "? ? ?", &Policy::default())), expected, "{nodes}");
    }
}

#[test]
fn a_member_waits_for_the_domains_that_would_keep_it_apart() {
    let default = Policy::default();
    let ended = |zone: &str| with(|policy| policy.ended_waits = [Awaited::Domain(LevelKind::Zone, zone.into())].into());
    for (nodes, offered, shards, policy, expected) in [
        ("a1 a2 b1 c1", "", "a1 b1 ?", &default, ""),
        ("a1 a2 b1 c1!", "", "a1 b1 ?", &default, "a node in zone c"),
        ("a1 a2 b1 c1*0", "", "a1 b1 ?", &default, "a node in zone c"),
        ("a1 a2 b1 c1!", "", "a1 b1 ?", &ended("c"), ""),
        ("a1 a2 b1 c1!", "", "a1 b1 @c", &default, ""),
        ("a1 a2 b1 c1!", "", "a1 b1 ?", &with(|policy| policy.zone = Mode::Required), ""),
        ("a1 a2 a3!", "", "a1 a2 ?", &default, ""),
        ("a1 a2 a3!", "", "a1 a2 ?", &with(|policy| policy.node = Mode::Balanced), "node a3"),
        ("a1 a2", "zone=a,b,c", "a1 ? ?", &default, "a node in zone b or a node in zone c"),
        ("a1 a2", "any", "a1 ? ?", &default, "a node in another zone"),
        ("a1 a2 b1", "", "a1 ? | b1", &with(|policy| policy.max_per_node = Some(1)), "a node in zone b"),
        ("a1 b1", "", "a1@a+ b1 @a", &default, "one more node in zone a"),
    ] {
        let problem = problem_with(nodes, pools(offered), &PodNeeds::default(), shards, policy);
        assert_eq!(Awaited::any_of(&problem.awaited(last(&problem))), expected, "{shards} on {nodes}");
    }
}
