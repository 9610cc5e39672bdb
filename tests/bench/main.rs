//! `make bench`: the figures in docs/performance.md. Arguments pick parts by name.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod audit;
mod burst;
mod evictions;
mod following;
mod in_process;
mod on_cluster;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
mod upgrade;

use std::process::Command;
use std::time::Instant;

/// Times in milliseconds.
#[derive(Default)]
struct Samples(Vec<f64>);

impl Samples {
    fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.0.push(started.elapsed().as_secs_f64() * 1000.0);
        result
    }

    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) * percent / 100]
    }

    fn median(&self) -> f64 {
        self.percentile(50)
    }

    fn print(&self, name: &str) {
        println!(
            "  {name:<44} p50 {:8.3} ms   p99 {:8.3} ms   max {:8.3} ms",
            self.median(),
            self.percentile(99),
            self.percentile(100)
        );
    }
}

fn judge(name: &str, value: f64, aim: f64) {
    println!("  {name}: {value:.3} (aim {aim}){}", if value > aim { "  MISSED" } else { "" });
}

fn peak_mib(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

fn main() {
    support::server::never_reuse();
    let parts: [(&str, fn()); 13] = [
        ("memory", in_process::memory),
        ("scale", in_process::scale),
        ("plan", in_process::plan),
        ("plan-command", in_process::plan_command),
        ("tenants", tenants::tenants),
        ("create", on_cluster::create),
        ("evict", evictions::evict),
        ("follow", following::follow),
        ("upgrade", upgrade::upgrade),
        ("drain-plan", in_process::drain_plan),
        ("audit", audit::audit),
        ("burst", burst::burst),
        ("scheduler", on_cluster::scheduler),
    ];
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(
        chosen.iter().all(|name| parts.iter().any(|(known, _)| known == name)),
        "the parts are {:?}",
        parts.map(|(name, _)| name)
    );
    for (name, run) in
        parts.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|wanted| wanted == name))
    {
        // Each part has a process of its own, so that its peak memory is its own.
        if chosen.len() == 1 {
            println!("{name}");
            run();
        } else {
            assert!(Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success());
        }
    }
}
