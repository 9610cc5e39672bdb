//! One database as its owner declares it: its StatefulSets, its settings, and which pods form each shard.

use std::collections::BTreeMap;

use super::database::{Database, Quorum};
use super::history::{Disk, Engine, OwnRule, Pace, Setting, WorkloadSpec};
use super::polling::StoredLayout;

const OWN_CHECK: Setting = ("sync-check", "http:7070/synced");

#[derive(Clone)]
pub struct Set {
    pub name: String,
    pub replicas: usize,
    pub generation: u64,
    pub revision: u64,
    /// The last revision that all its pods had while they were Ready.
    pub finished_revision: u64,
    /// The most replicas that it had before the workload's last edit.
    pub largest_earlier_size: usize,
}

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    pub engine: Engine,
    pub disk: Disk,
    pub own_rule: OwnRule,
    pub is_ordered: bool,
    pub pace: Pace,
    pub settings: BTreeMap<&'static str, &'static str>,
    pub sets: Vec<Set>,
    pub database: Database,
    /// The cluster's version after the last edit that changed the shards.
    pub resharded_at: u64,
    pub resharded_second: Option<u64>,
    /// The cluster's version after the last change of a setting.
    pub configured_at: u64,
    /// Each answer that has been stored, oldest first.
    pub stored_layouts: Vec<StoredLayout>,
}

impl Set {
    pub fn pod_name(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.name)
    }
}

impl Workload {
    pub fn new(name: &str, spec: &WorkloadSpec) -> Self {
        let suffixes: &[&str] = match spec.engine {
            Engine::Mirrored => &["-x", "-y"],
            Engine::ZooKeeper => &["-x", "-y", "-z"],
            _ => &[""],
        };
        let quorum = match spec.engine {
            Engine::ZooKeeper => Quorum::Members,
            Engine::AssumedRedis { .. } | Engine::LiveRedis { .. } => Quorum::Primaries,
            _ => Quorum::None,
        };
        let settings = match spec.engine {
            Engine::Sharded => vec![("shard-by", "ordinal-mod:2"), OWN_CHECK],
            Engine::Mirrored => vec![("shard-by", "ordinal"), OWN_CHECK],
            Engine::LiveRedis { .. } => vec![("membership", "live")],
            Engine::AssumedRedis { .. } => vec![("membership", "assumed")],
            Engine::Postgres | Engine::ZooKeeper => Vec::new(),
        };
        let new_set = |suffix| Set {
            name: format!("{name}{suffix}"),
            replicas: 0,
            generation: 0,
            revision: 0,
            finished_revision: 0,
            largest_earlier_size: 0,
        };
        let mut workload = Self {
            name: name.into(),
            engine: spec.engine,
            disk: spec.disk,
            own_rule: spec.own_rule,
            is_ordered: spec.is_ordered,
            pace: spec.pace,
            settings: settings.into_iter().collect(),
            sets: suffixes.iter().map(new_set).collect(),
            database: Database::new(quorum, spec.pace),
            resharded_at: 0,
            resharded_second: None,
            configured_at: 0,
            stored_layouts: Vec::new(),
        };
        for setting in &spec.settings {
            workload.configure(*setting);
        }
        workload.scale(spec.size);
        for set in &mut workload.sets {
            set.finished_revision = set.revision;
        }
        workload.database.regroup(workload.declared_shards(), |_| false, 0);
        workload
    }

    /// The name that the product gives it.
    pub fn product_name(&self) -> String {
        match self.engine {
            Engine::Postgres => format!("zalando-postgres.{}", self.name),
            Engine::Sharded | Engine::Mirrored => self.name.clone(),
            Engine::ZooKeeper => format!("zookeeper.{}", self.name),
            Engine::AssumedRedis { .. } | Engine::LiveRedis { .. } => {
                format!("bitnami-redis-cluster.{}_redis-cluster", self.name)
            }
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.engine, Engine::LiveRedis { .. })
    }

    pub fn is_asked(&self) -> bool {
        !matches!(self.engine, Engine::AssumedRedis { .. })
    }

    pub fn tells_roles(&self) -> bool {
        self.is_asked() && !matches!(self.engine, Engine::Sharded | Engine::Mirrored)
    }

    pub fn setting(&self, name: &str, default: &'static str) -> &'static str {
        self.settings.get(name).unwrap_or(&default)
    }

    pub fn configure(&mut self, (name, value): Setting) {
        if name != "shard-by" || self.engine == Engine::Sharded {
            self.settings.insert(name, value);
        }
    }

    /// No shard gets more members than there can be zones.
    pub fn scale(&mut self, size: usize) {
        let sizes = match self.engine {
            Engine::Postgres => vec![size + 1],
            Engine::Sharded => vec![2 * size + 2],
            Engine::Mirrored => vec![size + 1; 2],
            Engine::ZooKeeper if size < 3 => vec![1, 1, 1],
            Engine::ZooKeeper => vec![2, 2, 1],
            Engine::AssumedRedis { .. } if self.sets[0].replicas > 0 => return,
            Engine::AssumedRedis { replicas } => vec![(3 + size / 3) * (replicas + 1)],
            Engine::LiveRedis { replicas, lacks_last_pod } => {
                vec![(3 + size / 3) * (replicas + 1) - usize::from(lacks_last_pod)]
            }
        };
        for (set, replicas) in self.sets.iter_mut().zip(sizes) {
            if replicas == set.replicas {
                continue;
            }
            set.replicas = replicas;
            set.generation += 1;
            // Bitnami's chart writes the list of peers into the template.
            if self.database.quorum == Quorum::Primaries {
                set.revision += 1;
            }
        }
    }

    /// The pods of each shard, by the sizes that the StatefulSets state.
    pub fn declared_shards(&self) -> Vec<Vec<String>> {
        self.shards_at_sizes(&self.sets.iter().map(|set| set.replicas).collect::<Vec<_>>())
    }

    /// The pods of each shard, if the StatefulSets had these sizes.
    pub fn shards_at_sizes(&self, sizes: &[usize]) -> Vec<Vec<String>> {
        let mut shards = BTreeMap::<usize, Vec<String>>::new();
        for (set, size) in self.sets.iter().zip(sizes) {
            for ordinal in 0..*size {
                shards.entry(self.shard_number(ordinal, *size)).or_default().push(set.pod_name(ordinal));
            }
        }
        shards.into_values().collect()
    }

    fn shard_number(&self, ordinal: usize, set_size: usize) -> usize {
        match self.engine {
            Engine::Postgres | Engine::ZooKeeper => 0,
            Engine::Mirrored => ordinal,
            Engine::Sharded => {
                let shards = self.settings["shard-by"].strip_prefix("ordinal-mod:").unwrap();
                ordinal % shards.parse::<usize>().unwrap()
            }
            Engine::AssumedRedis { replicas } | Engine::LiveRedis { replicas, .. } => {
                // `redis-cli --cluster create` makes the first pods primaries, and deals out the others starting
                // with the second. Six pods with one replica each give {0,4} {1,5} {2,3}.
                let primaries = set_size.div_ceil(replicas + 1);
                if ordinal < primaries {
                    return ordinal;
                }
                let others = primaries * replicas;
                (ordinal - primaries + others - 1) % others / replicas
            }
        }
    }

    /// The pods of each shard once every replica has gone to the next primary.
    pub fn shards_paired_anew(&self) -> Vec<Vec<String>> {
        let mut shards = self.database.layout();
        let mut replicas: Vec<_> = shards.iter_mut().map(|pods| pods.split_off(1)).collect();
        replicas.rotate_right(1);
        for (pods, replicas) in shards.iter_mut().zip(replicas) {
            pods.extend(replicas);
        }
        shards
    }
}
