//! Every test that is not a unit test. Those under `cluster` run on a real control plane.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

#[path = "../simulator/mod.rs"]
mod simulator;

mod admission {
    mod bad_input;
    mod burst;
    mod neighbours;
    mod own_rules;
    mod presets;
    mod reserved_volumes;
    mod shapes;
    pub mod webhook;
}

mod guard {
    mod auto_repair;
    mod budgets;
    mod drain;
    mod evictions;
    mod handover;
    pub mod leader;
    mod missed;
    mod operators;
    mod outage;
    mod pairing;
    mod primaries;
    mod rebalance;
    mod repair;
    mod rollouts;
    mod sync;
    mod waits;
}

mod cluster {
    mod availability;
    mod budgets;
    mod churn;
    mod commands;
    mod databases;
    mod drains;
    mod emergency;
    mod handover;
    mod health;
    mod install;
    mod live;
    mod patches;
    mod pool;
    mod rebalance;
    mod redis;
    mod repair;
    mod replay;
    mod rollouts;
    mod serving;
    mod stale;
    mod status;
    mod sync;
    mod tenants;
    mod upgrade;
    mod volumes;
    mod waits;
}

mod manual {
    mod page;
    mod tasks;
}

mod copies {
    mod primaries;
    mod renames;
    mod shapes;
    mod tenants;
    mod unrelated;
    mod witnesses;
}

mod chart;
mod commands;
mod layers;
mod pull_requests;
mod simulation;
