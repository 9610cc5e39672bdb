//! Whether a member's database is asked, for what, and with which login.

use super::member::Identity;
use crate::databases::{Engine, SyncCheck};
use crate::model::WhyUnknown;
use crate::placement::Quorum;
use crate::workload::settings::{MembershipSetting, RedisSecrets, SettingName, ShardBy, SyncCheckSetting};

const REDIS: SyncCheck = SyncCheck::Engine(Engine::Redis);

impl Identity {
    fn preset_engine(&self) -> Option<Engine> {
        self.preset()?.engine_of(&self.template)
    }

    /// Whether the database is asked which pods form which shard. It may not have answered yet.
    pub fn is_asked_for_shards(&self) -> bool {
        match self.settings.membership {
            MembershipSetting::Live => true,
            MembershipSetting::Assumed => false,
            MembershipSetting::Auto => {
                let are_shards_stated = match self.settings.shard_by {
                    ShardBy::Later => false,
                    ShardBy::Label(_) => true,
                    _ => self.settings.user_sets_shard_by(),
                };
                !are_shards_stated && self.preset_engine() == Some(Engine::Redis) && self.quorum() == Quorum::Primaries
            }
        }
    }

    /// How to ask whether a member is in sync. Fails with the reason why it is not asked.
    pub fn sync_check(&self) -> Result<SyncCheck, WhyUnknown> {
        match (&self.settings.sync_check, self.settings.membership) {
            (SyncCheckSetting::Stated(check), _) => Ok(check.clone()),
            (SyncCheckSetting::Off, _) => Err(WhyUnknown::SwitchedOff),
            (SyncCheckSetting::Auto, MembershipSetting::Live) => Ok(REDIS),
            (SyncCheckSetting::Auto, MembershipSetting::Assumed) if self.quorum() == Quorum::Primaries => {
                Err(WhyUnknown::SwitchedOff)
            }
            (SyncCheckSetting::Auto, _) => self.preset_engine().map(SyncCheck::Engine).ok_or(WhyUnknown::NoEngine),
        }
    }

    /// A namespace's defaults must not have a password sent to the namespace's Postgres. So there is no login unless
    /// something that is particular to this workload says that it is a Redis.
    pub fn redis_secrets(&self) -> RedisSecrets {
        let settings = &self.settings;
        let is_stated_to_be_redis = settings.sync_check == SyncCheckSetting::Stated(REDIS)
            && !(settings.is_default_for_many(SettingName::SyncCheck)
                && settings.is_default_for_many(SettingName::RedisSecret));
        if is_stated_to_be_redis || self.is_asked_for_shards() || self.preset_engine() == Some(Engine::Redis) {
            settings.redis_secrets.clone()
        } else {
            RedisSecrets::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::model::{Labels, OwnerRef, Owners, Template};
    use crate::workload::{Config, IdentityContext, Recognition};

    fn pairs(text: &str) -> Labels {
        text.split(' ').filter_map(|pair| pair.split_once('=')).collect()
    }

    /// What is asked of a StatefulSet's pod: its engine, then `shards` and `login` where those apply.
    fn asked(labels: &str, of_pod: &str, of_namespace: &str) -> String {
        let owner =
            OwnerRef { api_version: "apps/v1".into(), kind: "StatefulSet".into(), name: "db".into(), uid: "1".into() };
        let template = Template {
            labels: pairs(labels),
            settings: pairs(of_pod),
            owner: Some(owner.into()),
            ..Template::default()
        };
        let context = IdentityContext {
            config: &Config::parse("").unwrap(),
            owners: &Owners::default(),
            namespace_settings: &pairs(of_namespace),
            has_virtual_pods: false,
        };
        let Recognition::Member(identity) = context.identify("db-0", &Arc::new(template)) else {
            return "no member".into();
        };
        let engine = identity.sync_check().map_or("nothing".into(), |check| format!("{check:?}").replace("Engine", ""));
        let shards = if identity.is_asked_for_shards() { " shards" } else { "" };
        let login = if identity.redis_secrets().password.is_some() { " login" } else { "" };
        format!("{engine}{shards}{login}")
    }

    #[test]
    fn presets_choose_the_questions_and_only_a_redis_gets_the_namespaces_password() {
        let (spilo, cluster) = ("application=spilo cluster-name=db", "app.kubernetes.io/name=redis-cluster");
        let kubeblocks = "workloads.kubeblocks.io/managed-by=InstanceSet apps.kubeblocks.io/component-name";
        let password = "redis-secret=login/password";
        for (labels, of_pod, of_namespace, expected) in [
            (spilo, "", password, "(Patroni)"),
            (spilo, "", "membership=live sync-check=redis redis-secret=login/password", "(Redis)"),
            (spilo, "sync-check=off", "", "nothing"),
            ("app=db", "enabled=true", password, "nothing"),
            ("app=db", "sync-check=redis", password, "(Redis) login"),
            ("app=db", "membership=live", password, "(Redis) shards login"),
            (cluster, "", password, "(Redis) shards login"),
            (cluster, "shard-by=list:0,1", "", "(Redis)"),
            (cluster, "membership=assumed", "", "nothing"),
            (cluster, "sync-check=off", "", "nothing shards"),
            ("redis-operator.k8s.io/cluster-name=db", "", "", "(Redis) shards"),
            ("redis_setup_type=cluster cluster=db", "", "", "(Redis) shards"),
            ("app.kubernetes.io/component=valkey-node valkey.io/cluster=db", "", "", "(Redis)"),
            ("app.kubernetes.io/name=valkey", "", "", "(Redis)"),
            (&format!("{kubeblocks}=clickhouse-keeper"), "", "", "(Zookeeper)"),
            (&format!("{kubeblocks}=mysql"), "", "", "nothing"),
        ] {
            assert_eq!(asked(labels, of_pod, of_namespace), expected, "{labels}; {of_pod}; {of_namespace}");
        }
    }
}
