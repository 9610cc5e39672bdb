//! The text of settings. Each parser fails with what it would have accepted.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;

use super::{Enabled, SecretKey, Switch, Wait};
use crate::model::{HOSTNAME, LEGACY_ZONE, Text, ZONE, is_label_key, is_label_value};
use crate::placement::{Mechanism, Mode, Quorum, Steer};

const MAX_LEVELS: usize = 4;
const MAX_ZONES: usize = 64;

pub type Parsed<T> = Result<T, &'static str>;

fn word<T: Copy>(text: &str, words: &[(&str, T)]) -> Option<T> {
    words.iter().find(|(word, _)| text.trim().eq_ignore_ascii_case(word)).map(|(_, value)| *value)
}

/// YAML tools turn an unquoted `on` or `off` into `true` or `false`, so all of them are one.
fn flag(text: &str) -> Option<bool> {
    word(text, &[("true", true), ("on", true), ("yes", true), ("false", false), ("off", false), ("no", false)])
}

/// The items of a list, without surrounding spaces or empty ones.
pub fn items(text: &str, separator: char) -> impl Iterator<Item = &str> {
    text.split([separator, '\n']).map(str::trim).filter(|item| !item.is_empty())
}

pub fn enabled(text: &str) -> Parsed<Enabled> {
    let plain = flag(text).map(|on| if on { Enabled::True } else { Enabled::False });
    plain.or_else(|| word(text, &[("report", Enabled::Report)])).ok_or("true, false or report")
}

pub fn budget(text: &str) -> Parsed<Switch> {
    word(text, &[("auto", true)]).or_else(|| flag(text)).map(Switch::from).ok_or("auto or off")
}

pub fn repair(text: &str) -> Parsed<Switch> {
    flag(text).map(Switch::from).ok_or("on or off")
}

pub fn duration(text: &str) -> Parsed<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let signed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    let parsed = signed.and_then(|signed| Duration::try_from(signed).ok());
    parsed
        .filter(|parsed| *parsed <= Duration::from_hours(876_000))
        .ok_or("expected a duration such as 30s, 10m or 1h30m")
}

pub fn wait(text: &str) -> Parsed<Wait> {
    let named = word(text, &[("auto", Wait::Auto), ("forever", Wait::Forever)]);
    named.or_else(|| duration(text).ok().map(Wait::For)).ok_or("auto, forever, or a duration such as 0s, 10m or 1h30m")
}

pub fn mechanism(text: &str) -> Parsed<Mechanism> {
    word(text, &[("auto", Mechanism::Auto), ("spread", Mechanism::Spread)]).ok_or("auto or spread")
}

pub fn steer(text: &str) -> Parsed<Steer> {
    let is_off = || repair(text).is_ok_and(|switch| switch == Switch::Off).then_some(Steer::Off);
    word(text, &[("auto", Steer::Auto), ("zone", Steer::Zone)]).or_else(is_off).ok_or("auto, zone or off")
}

pub fn quorum(text: &str) -> Parsed<Quorum> {
    word(text, &[("none", Quorum::None), ("members", Quorum::Members), ("primaries", Quorum::Primaries)])
        .ok_or("none, members or primaries")
}

pub fn membership(text: &str) -> Parsed<bool> {
    word(text, &[("auto", false), ("live", true)]).ok_or("auto or live")
}

pub fn redis_secret(text: &str) -> Parsed<Option<SecretKey>> {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match text.split_once('/').map(|(name, key)| (group(name), key.trim())) {
        Some((Ok(name), key)) if is_key(key) && name.starts_with(char::is_alphanumeric) => {
            Ok(Some(SecretKey { name, key: key.into() }))
        }
        _ => word(text, &[("none", ())]).map(|()| None).ok_or("none, or a Secret's NAME/KEY"),
    }
}

pub fn mode(text: &str) -> Parsed<Mode> {
    let named =
        word(text, &[("required", Mode::Required), ("balanced", Mode::Balanced), ("preferred", Mode::Preferred)]);
    named.or_else(|| (flag(text) == Some(false)).then_some(Mode::Off)).ok_or("required, balanced, preferred or off")
}

pub fn count(text: &str) -> Parsed<usize> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| (1..=super::MAX_SLOTS).contains(count))
        .ok_or("a whole number from 1 to 20000")
}

pub fn max_per_node(text: &str) -> Parsed<Option<usize>> {
    match word(text, &[("none", ())]) {
        Some(()) => Ok(None),
        None => count(text).map(Some).or(Err("none, or a whole number from 1 to 20000")),
    }
}

pub fn group(text: &str) -> Parsed<Text> {
    let name = text.trim().to_ascii_lowercase();
    let is_name =
        (1..=253).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    is_name.then(|| name.into()).ok_or("up to 253 letters, digits, '-', '_' and '.'")
}

/// A prefix is always in lower case. The name is matched in any case against the labels that exist.
pub fn label_key(text: &str) -> Option<Text> {
    let key = match text.trim().split_once('/') {
        Some((prefix, name)) => format!("{}/{name}", prefix.to_ascii_lowercase()),
        None => text.trim().to_owned(),
    };
    is_label_key(&key).then(|| key.into())
}

pub fn levels(text: &str) -> Parsed<Vec<(Text, Mode)>> {
    const ACCEPTED: &str = "up to 4 distinct KEY or KEY=MODE, with label keys other than zone and hostname";
    let mut levels = Vec::<(Text, Mode)>::new();
    for item in items(text, ',') {
        let (key, named) = item.split_once('=').unwrap_or((item, "balanced"));
        let key = label_key(key).ok_or(ACCEPTED)?;
        let taken = || levels.iter().map(|(key, _)| key.as_str()).chain([HOSTNAME, ZONE, LEGACY_ZONE]);
        if levels.len() == MAX_LEVELS || taken().any(|other| other.eq_ignore_ascii_case(&key)) {
            return Err(ACCEPTED);
        }
        levels.push((key, mode(named).or(Err(ACCEPTED))?));
    }
    Ok(levels)
}

pub fn zones(text: &str) -> Parsed<Vec<Text>> {
    let mut zones: Vec<Text> = items(text, ',').map(|zone| zone.to_ascii_lowercase().into()).collect();
    zones.sort();
    zones.dedup();
    let is_valid = zones.len() <= MAX_ZONES && zones.iter().all(|zone| is_label_value(zone));
    is_valid.then_some(zones).ok_or("up to 64 zone names, separated by commas")
}
