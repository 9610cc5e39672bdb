//! Parses a label selector as kubectl's `-l` takes it, such as `app=db,tier in (a,b),!canary`.

use crate::model::{Operator, Requirement, Selector, Text, is_label_key};

pub fn parse(text: &str) -> Result<Selector, String> {
    let mut match_expressions = Vec::new();
    for part in split_outside_parentheses(text).map(str::trim).filter(|part| !part.is_empty()) {
        let Some(requirement) = parse_requirement(part) else {
            return Err(format!("{part:?} is not KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B)"));
        };
        match_expressions.push(requirement);
    }
    Ok(Selector { match_expressions, ..Selector::default() })
}

/// Splits at the commas between requirements, and not at those between the values of one.
fn split_outside_parentheses(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_parentheses = false;
    text.split(move |character| {
        match character {
            '(' => is_in_parentheses = true,
            ')' => is_in_parentheses = false,
            _ => {}
        }
        character == ',' && !is_in_parentheses
    })
}

fn parse_requirement(text: &str) -> Option<Requirement> {
    if let Some((key_and_operator, values)) = text.split_once('(') {
        let (key, operator) = key_and_operator.trim().split_once(char::is_whitespace)?;
        let operator = match operator.trim().to_ascii_lowercase().as_str() {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return None,
        };
        requirement(key, operator, split_values(values.strip_suffix(')')?))
    } else if let Some((key, value)) = text.split_once("!=") {
        requirement(key, Operator::NotIn, split_values(value))
    } else if let Some((key, value)) = text.split_once('=') {
        // `==` means the same as `=`.
        requirement(key, Operator::In, split_values(value.trim_start_matches('=')))
    } else if let Some(key) = text.strip_prefix('!') {
        requirement(key, Operator::DoesNotExist, Vec::new())
    } else {
        requirement(text, Operator::Exists, Vec::new())
    }
}

fn split_values(text: &str) -> Vec<Text> {
    text.split(',').map(|value| Text::from(value.trim())).collect()
}

/// None if the key is not a valid label key.
fn requirement(key: &str, operator: Operator, values: Vec<Text>) -> Option<Requirement> {
    let key = key.trim();
    if is_label_key(key) { Some(Requirement::new(key, operator, values)) } else { None }
}

#[cfg(test)]
mod tests {
    #[test]
    fn selectors_read_as_kubectl_reads_them() {
        for (text, expected) in [
            ("app=db", Some("app in (db)")),
            (" app == db , tier!=web ", Some("app in (db),tier notin (web)")),
            ("a in (x, y),b notin (z),c,!d", Some("a in (x,y),b notin (z),c,!d")),
            ("a in (x", None),
            ("a b", None),
            ("=x", None),
        ] {
            assert_eq!(super::parse(text).ok().map(|selector| selector.to_string()).as_deref(), expected, "{text}");
        }
    }
}
