//! Parses the value of each setting. Letter case and surrounding spaces are ignored.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;

use crate::databases::{Engine, SyncCheck};
use crate::model::{HOSTNAME, LEGACY_ZONE, Text, ZONE, is_label_key, is_label_value};
use crate::placement::{Mechanism, Mode, Quorum, Steer};

/// The most slots that a workload may have, and so the largest count that a setting may state. Anyone can write
/// `replicas: 1000000`, and each slot costs us memory whether or not it has a pod.
pub const MAX_SLOTS: usize = 20_000;
/// These two bound the size of the rules that one pod gets.
const MAX_LEVELS: usize = 4;
const MAX_ZONES: usize = 64;
/// The longest name that Kubernetes allows for most objects.
const MAX_NAME_BYTES: usize = 253;
/// A hundred years, so that adding a duration to a time cannot overflow.
const MAX_DURATION: Duration = Duration::from_hours(876_000);

/// The error says what would have been accepted.
pub type Parsed<T> = Result<T, &'static str>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Enabled {
    #[default]
    True,
    False,
    /// The workload is reported on, and its pods get no rules.
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Switch {
    On,
    Off,
}

/// Which members the leader may move by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repair {
    /// Those that we placed, in a database that confirms that every member is in sync.
    Auto,
    /// Also those that we did not place, or cannot ask.
    On,
    Off,
}

/// How long a member stays Pending at a `balanced` level before it may share a domain with a sibling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Auto,
    For(Duration),
    Forever,
}

/// Whether a Redis Cluster is asked which pods form its shards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MembershipSetting {
    /// A cluster that a preset recognises is followed once it answers. Until then its assumed pairing holds.
    Auto,
    /// The database is asked whatever its preset, and its pods get no hard rule until it has answered.
    Live,
    Assumed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SyncCheckSetting {
    /// The preset's engine.
    Auto,
    Off,
    Stated(SyncCheck),
}

/// Where the login to a Redis is kept, in the workload's namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RedisSecrets {
    /// `redis-secret`.
    pub password: Option<SecretKey>,
    /// `redis-tls-secret`. Without it, any TLS keys are in the password's Secret.
    pub tls: Option<Text>,
}

/// One entry of a Secret in the workload's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretKey {
    pub name: Text,
    pub key: Text,
}

fn is_word(text: &str, word: &str) -> bool {
    text.trim().eq_ignore_ascii_case(word)
}

/// The value that goes with the word which `text` spells.
fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(word, _)| is_word(text, word)).map(|(_, value)| *value)
}

/// YAML tools turn an unquoted `on` or `off` into `true` or `false`, so every spelling means the same.
fn switch(text: &str) -> Option<Switch> {
    use Switch::{Off, On};
    one_of(text, &[("true", On), ("on", On), ("yes", On), ("false", Off), ("off", Off), ("no", Off)])
}

fn has_only_name_characters(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The items of a list, without surrounding spaces or empty items. A line break also separates items.
pub fn items(text: &str, separator: char) -> impl Iterator<Item = &str> {
    text.split([separator, '\n']).map(str::trim).filter(|item| !item.is_empty())
}

pub fn enabled(text: &str) -> Parsed<Enabled> {
    match switch(text) {
        Some(Switch::On) => Ok(Enabled::True),
        Some(Switch::Off) => Ok(Enabled::False),
        None if is_word(text, "report") => Ok(Enabled::Report),
        None => Err("true, false or report"),
    }
}

pub fn auto_or_off(text: &str) -> Parsed<Switch> {
    if is_word(text, "auto") { Ok(Switch::On) } else { switch(text).ok_or("auto or off") }
}

pub fn repair(text: &str) -> Parsed<Repair> {
    match switch(text) {
        Some(Switch::On) => Ok(Repair::On),
        Some(Switch::Off) => Ok(Repair::Off),
        None if is_word(text, "auto") => Ok(Repair::Auto),
        None => Err("auto, on or off"),
    }
}

pub fn duration(text: &str) -> Parsed<Duration> {
    let text = text.trim().to_ascii_lowercase();
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if let Ok(signed) = text.parse::<SignedDuration>()
        && let Ok(duration) = Duration::try_from(signed)
        && duration <= MAX_DURATION
    {
        return Ok(duration);
    }
    Err("expected a duration such as 30s, 10m or 1h30m")
}

pub fn wait(text: &str) -> Parsed<Wait> {
    if let Some(wait) = one_of(text, &[("auto", Wait::Auto), ("forever", Wait::Forever)]) {
        return Ok(wait);
    }
    duration(text).map(Wait::For).or(Err("auto, forever, or a duration such as 0s, 10m or 1h30m"))
}

pub fn mechanism(text: &str) -> Parsed<Mechanism> {
    one_of(text, &[("auto", Mechanism::Auto), ("spread", Mechanism::Spread)]).ok_or("auto or spread")
}

pub fn steer(text: &str) -> Parsed<Steer> {
    match one_of(text, &[("auto", Steer::Auto), ("zone", Steer::Zone)]) {
        Some(steer) => Ok(steer),
        None if switch(text) == Some(Switch::Off) => Ok(Steer::Off),
        None => Err("auto, zone or off"),
    }
}

pub fn quorum(text: &str) -> Parsed<Quorum> {
    one_of(text, &[("none", Quorum::None), ("members", Quorum::Members), ("primaries", Quorum::Primaries)])
        .ok_or("none, members or primaries")
}

pub fn membership(text: &str) -> Parsed<MembershipSetting> {
    use MembershipSetting::{Assumed, Auto, Live};
    one_of(text, &[("auto", Auto), ("live", Live), ("assumed", Assumed)]).ok_or("auto, live or assumed")
}

pub fn sync_check(text: &str) -> Parsed<SyncCheckSetting> {
    const ACCEPTED: &str = "auto, off, patroni, cloudnative-pg, zookeeper, clickhouse, redis, \
                            or http:PORT/PATH with no query";
    let engines = [
        ("patroni", Engine::Patroni),
        ("cloudnative-pg", Engine::CloudnativePg),
        ("zookeeper", Engine::Zookeeper),
        ("keeper", Engine::Zookeeper),
        ("clickhouse", Engine::Clickhouse),
        ("redis", Engine::Redis),
        ("valkey", Engine::Redis),
    ];
    if let Some(engine) = one_of(text, &engines) {
        return Ok(SyncCheckSetting::Stated(SyncCheck::Engine(engine)));
    }
    match switch(text) {
        Some(Switch::Off) => Ok(SyncCheckSetting::Off),
        Some(Switch::On) => Ok(SyncCheckSetting::Auto),
        None if is_word(text, "auto") => Ok(SyncCheckSetting::Auto),
        None => http_check(text).map(SyncCheckSetting::Stated).ok_or(ACCEPTED),
    }
}

/// `http:PORT/PATH`. The path keeps its letter case, and may be left out.
fn http_check(text: &str) -> Option<SyncCheck> {
    let (scheme, rest) = text.trim().split_once(':')?;
    let (port, path) = rest.split_once('/').unwrap_or((rest, ""));
    let port = port.trim().parse().ok().filter(|port| *port > 0)?;
    let is_plain_path = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c));
    (is_word(scheme, "http") && is_plain_path).then(|| SyncCheck::Http { port, path: format!("/{path}").into() })
}

/// A Secret's name, or `none`.
pub fn secret_name(text: &str) -> Parsed<Option<Text>> {
    if is_word(text, "none") {
        return Ok(None);
    }
    match group(text) {
        Ok(name) if name.starts_with(char::is_alphanumeric) => Ok(Some(name)),
        _ => Err("none, or a Secret's name"),
    }
}

/// `NAME/KEY`, or `none`. The key keeps its letter case.
pub fn secret_key(text: &str) -> Parsed<Option<SecretKey>> {
    const ACCEPTED: &str = "none, or a Secret's NAME/KEY";
    if is_word(text, "none") {
        return Ok(None);
    }
    let (name, key) = text.split_once('/').ok_or(ACCEPTED)?;
    let name = group(name).or(Err(ACCEPTED))?;
    let key = key.trim();
    if !name.starts_with(char::is_alphanumeric) || key.is_empty() || !has_only_name_characters(key) {
        return Err(ACCEPTED);
    }
    Ok(Some(SecretKey { name, key: key.into() }))
}

pub fn mode(text: &str) -> Parsed<Mode> {
    let modes = [("required", Mode::Required), ("balanced", Mode::Balanced), ("preferred", Mode::Preferred)];
    match one_of(text, &modes) {
        Some(mode) => Ok(mode),
        None if switch(text) == Some(Switch::Off) => Ok(Mode::Off),
        None => Err("required, balanced, preferred or off"),
    }
}

pub fn count(text: &str) -> Parsed<usize> {
    match text.trim().parse() {
        Ok(count @ 1..=MAX_SLOTS) => Ok(count),
        _ => Err("a whole number from 1 to 20000"),
    }
}

pub fn max_per_node(text: &str) -> Parsed<Option<usize>> {
    if is_word(text, "none") {
        return Ok(None);
    }
    count(text).map(Some).or(Err("none, or a whole number from 1 to 20000"))
}

/// A name, in lower case. The names of Secrets and presets follow the same rule as a `group`.
pub fn group(text: &str) -> Parsed<Text> {
    let name = text.trim().to_ascii_lowercase();
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && has_only_name_characters(&name) {
        Ok(name.into())
    } else {
        Err("up to 253 letters, digits, '-', '_' and '.'")
    }
}

/// The key's prefix is put in lower case, as Kubernetes requires. The rest is kept as written, and is later matched
/// in any case against the labels that exist.
pub fn label_key(text: &str) -> Option<Text> {
    let key = match text.trim().split_once('/') {
        Some((prefix, name)) => format!("{}/{name}", prefix.to_ascii_lowercase()),
        None => text.trim().to_owned(),
    };
    is_label_key(&key).then(|| key.into())
}

/// Further kinds of failure domain, each by its node label, as in `example.com/rack=required,example.com/row`.
pub fn levels(text: &str) -> Parsed<Vec<(Text, Mode)>> {
    const ACCEPTED: &str = "up to 4 distinct KEY or KEY=MODE, with label keys other than zone and hostname";
    let mut levels = Vec::<(Text, Mode)>::new();
    for item in items(text, ',') {
        let (key, mode_text) = item.split_once('=').unwrap_or((item, "balanced"));
        let key = label_key(key).ok_or(ACCEPTED)?;
        let earlier_keys = levels.iter().map(|(key, _)| key.as_str());
        let is_taken = earlier_keys.chain([HOSTNAME, ZONE, LEGACY_ZONE]).any(|taken| taken.eq_ignore_ascii_case(&key));
        if levels.len() == MAX_LEVELS || is_taken {
            return Err(ACCEPTED);
        }
        levels.push((key, mode(mode_text).or(Err(ACCEPTED))?));
    }
    Ok(levels)
}

pub fn zones(text: &str) -> Parsed<Vec<Text>> {
    let mut zones: Vec<Text> = items(text, ',').map(|zone| zone.to_ascii_lowercase().into()).collect();
    zones.sort();
    zones.dedup();
    if zones.len() > MAX_ZONES || !zones.iter().all(|zone| is_label_value(zone)) {
        return Err("up to 64 zone names, separated by commas");
    }
    Ok(zones)
}
