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
