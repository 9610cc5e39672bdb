//! kubectl's `-l`.

use crate::model::{Operator, Requirement, Selector, Text, is_label_key};

pub fn parse(text: &str) -> Result<Selector, String> {
    let mut in_set = false;
    let parts = text.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let requirements = parts.map(str::trim).filter(|part| !part.is_empty()).map(|part| {
        requirement(part)
            .ok_or_else(|| format!("{part:?} is not KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B)"))
    });
    Ok(Selector { match_expressions: requirements.collect::<Result<_, _>>()?, ..Selector::default() })
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, values)) = text.split_once('(') {
        let (key, word) = head.trim().split_once(char::is_whitespace)?;
        let (_, operator) = [("in", Operator::In), ("notin", Operator::NotIn)]
            .into_iter()
            .find(|(known, _)| word.trim().eq_ignore_ascii_case(known))?;
        (key, operator, Some(values.strip_suffix(')')?))
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Operator::NotIn, Some(value))
    } else if let Some((key, value)) = text.split_once('=') {
        (key, Operator::In, Some(value.trim_start_matches('=')))
    } else {
        text.strip_prefix('!').map_or((text, Operator::Exists, None), |key| (key, Operator::DoesNotExist, None))
    };
    let values = values.into_iter().flat_map(|values| values.split(',')).map(|value| Text::from(value.trim()));
    is_label_key(key.trim()).then(|| Requirement::new(key.trim(), operator, values))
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
