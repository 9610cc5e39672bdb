use super::*;
use crate::model::NodeAvailability;

#[test]
fn quantities_are_read_in_thousandths_and_rounded_up() {
    for (text, milli) in [
        ("1", Some(1000)),
        ("250m", Some(250)),
        ("0.1", Some(100)),
        (".5", Some(500)),
        ("+1.", Some(1000)),
        ("100u", Some(1)),
        ("1.5Gi", Some(1_610_612_736_000)),
        ("2k", Some(2_000_000)),
        ("12e3", Some(12_000_000)),
        ("1E-3", Some(1)),
        ("1E", Some(i64::MAX)),
        ("9e999", Some(i64::MAX)),
        ("1e-999", Some(1)),
        ("", None),
        ("-1", None),
        ("1.2.3", None),
        ("1KB", None),
    ] {
        assert_eq!(milli_units(text), milli, "{text:?}");
    }
}

#[test]
fn any_text_becomes_a_valid_label_and_released_ones_stay() {
    let long = "a".repeat(80);
    for text in ["", "-", "é", "a b", "x-80_", &long] {
        assert!(is_label_value(&to_label_value(&text.into())), "{text:?}");
    }
    assert_eq!(to_label_value(&"orders".into()).as_str(), "orders");
    assert_eq!(to_label_value(&long.as_str().into()).as_str(), format!("{}-ec97311294", &long[..52]));
}

#[test]
fn lasting_taints_rule_a_node_out_and_passing_ones_pause_it() {
    let toleration = |key: &str, operator: &str, value: &str| Toleration {
        key: key.into(),
        operator: operator.into(),
        value: value.into(),
        effect: Text::default(),
    };
    for (key, effect, tolerations, expected) in [
        ("gpu", "NoSchedule", vec![], NodeAvailability::Unusable),
        ("gpu", "PreferNoSchedule", vec![], NodeAvailability::Open),
        ("gpu", "NoExecute", vec![toleration("gpu", "", "yes")], NodeAvailability::Open),
        ("gpu", "NoExecute", vec![toleration("gpu", "Equal", "no")], NodeAvailability::Unusable),
        ("gpu", "NoSchedule", vec![toleration("", "Exists", "")], NodeAvailability::Open),
        ("node-role.kubernetes.io/control-plane", "NoSchedule", vec![], NodeAvailability::Unusable),
        ("node.kubernetes.io/unreachable", "NoExecute", vec![], NodeAvailability::Paused),
        ("ToBeDeletedByClusterAutoscaler", "NoSchedule", vec![], NodeAvailability::Paused),
        ("karpenter.sh/disrupted", "NoSchedule", vec![], NodeAvailability::Paused),
        ("node.cilium.io/agent-not-ready", "NoSchedule", vec![], NodeAvailability::Paused),
    ] {
        let tainted =
            Node { taints: vec![Taint { key: key.into(), value: "yes".into(), effect: effect.into() }], ..node("a1") };
        assert_eq!(
            NodeFilter { tolerations, ..NodeFilter::default() }.availability(&tainted),
            expected,
            "{key}:{effect}"
        );
    }
}

#[test]
fn requirements_treat_a_missing_label_as_the_scheduler_does() {
    use Operator::{DoesNotExist, Exists, Gt, In, Lt, NotIn};
    for (operator, accepts) in [(In, "4"), (NotIn, "-35x"), (Exists, "345x"), (DoesNotExist, "-"), (Gt, "5"), (Lt, "3")]
    {
        let rule = Requirement::new("k", operator, ["4".into()]);
        let accepted: String = ["-", "3", "4", "5", "x"]
            .into_iter()
            .filter(|value| rule.accepts(Some(*value).filter(|value| *value != "-")))
            .collect();
        assert_eq!(accepted, accepts, "{operator:?}");
    }
}
