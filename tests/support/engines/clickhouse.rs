//! Replicas of one ClickHouse shard, with the ZooKeeper that they need.

use std::fs;

use tempfile::TempDir;

use super::zookeeper::{Peers, ZooKeeper};
use super::{exchange, new_addresses};
use crate::support::process::{Process, scratch_folder, tool};
use crate::support::within;

pub struct ClickHouse {
    pub addresses: Vec<String>,
    servers: Vec<Process>,
    _zookeeper: ZooKeeper,
    _folder: TempDir,
}

impl ClickHouse {
    /// They have no tables.
    pub fn start(count: usize) -> Self {
        let (addresses, folder, mut zookeeper) = (new_addresses(count), scratch_folder(), ZooKeeper::new(1));
        zookeeper.start(0, Peers::Reachable);
        zookeeper.await_serving(0);
        let mut servers = Vec::new();
        for address in &addresses {
            let home = folder.path().join(address);
            fs::create_dir(&home).unwrap();
            let config = format!(
                "<yandex>
                  <logger><level>warning</level><console>1</console></logger>
                  <path>{}/</path><timezone>UTC</timezone><mark_cache_size>1048576</mark_cache_size>
                  <listen_host>{address}</listen_host><http_port>8123</http_port><tcp_port>9000</tcp_port>
                  <interserver_http_host>{address}</interserver_http_host>
                  <interserver_http_port>9009</interserver_http_port>
                  <zookeeper><node><host>{}</host><port>2181</port></node></zookeeper>
                  <profiles><default/></profiles><quotas><default/></quotas>
                  <users><default>
                    <password/><networks><ip>127.0.0.0/8</ip></networks><profile>default</profile><quota>default</quota>
                  </default></users>
                </yandex>",
                home.display(),
                zookeeper.addresses[0]
            );
            fs::write(home.join("config.xml"), config).unwrap();
            let mut command = tool("clickhouse-server");
            command.current_dir(&home).arg("--config-file=config.xml");
            servers.push(Process::start(&mut command, &home.join("log")));
        }
        Self { addresses, servers, _zookeeper: zookeeper, _folder: folder }
    }

    /// Repeats the statement until it succeeds.
    #[track_caller]
    pub fn run(&self, server: usize, statement: &str) {
        let request = format!("POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{statement}", statement.len());
        let has_run = || exchange(&self.addresses[server], 8123, &request).contains(" 200 OK").then_some(());
        assert!(within(90, has_run).is_some(), "{statement} fails:\n{}", self.servers[server].log());
    }

    pub fn create_table(&self, server: usize, table: &str) {
        let engine = format!("ReplicatedMergeTree('/{table}', '{server}')");
        self.run(server, &format!("create table {table} (n UInt32) engine {engine} order by n"));
    }
}
