//! Every test that is not a unit test. Those under `cluster` run on a real control plane.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod admission {
    mod bad_input;
    mod neighbours;
    mod presets;
    mod shapes;
    mod webhook;
}

mod cluster {
    mod availability;
    mod budgets;
    mod churn;
    mod commands;
    mod databases;
    mod install;
    mod patches;
    mod redis;
    mod repair;
    mod serving;
    mod volumes;
}

mod chart;
mod commands;
mod layers;
