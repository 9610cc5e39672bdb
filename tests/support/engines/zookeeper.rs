//! A ZooKeeper ensemble.

use std::fmt::Write;
use std::fs;

use tempfile::TempDir;

use super::{exchange, new_addresses};
use crate::support::process::{Process, scratch_folder, tool};
use crate::support::until;

#[derive(Clone, Copy)]
pub enum Peers {
    Reachable,
    /// The server looks for its peers on ports where they do not listen. It answers `ruok`, and never serves.
    Unreachable,
}

pub struct ZooKeeper {
    pub addresses: Vec<String>,
    servers: Vec<Option<Process>>,
    folder: TempDir,
}

impl ZooKeeper {
    /// No server runs yet.
    pub fn new(count: usize) -> Self {
        Self { addresses: new_addresses(count), servers: (0..count).map(|_| None).collect(), folder: scratch_folder() }
    }

    /// Starts a server, in place of any that ran.
    pub fn start(&mut self, server: usize, peers: Peers) {
        self.servers[server] = None;
        let folder = self.folder.path().join(server.to_string());
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("myid"), (server + 1).to_string()).unwrap();
        let mut config = format!(
            "tickTime=2000\ninitLimit=20\nsyncLimit=20\nforceSync=no\nadmin.enableServer=false\nmaxClientCnxns=0\n\
             dataDir={}\nclientPort=2181\nclientPortAddress={}\n",
            folder.display(),
            self.addresses[server]
        );
        let ports = match peers {
            Peers::Reachable => "2888:3888",
            Peers::Unreachable => "2889:3889",
        };
        if self.addresses.len() > 1 {
            for (id, address) in (1..).zip(&self.addresses) {
                writeln!(config, "server.{id}={address}:{ports}").unwrap();
            }
        }
        fs::write(folder.join("zoo.cfg"), config).unwrap();

        let mut command = tool("zookeeper");
        command.env("JAVA", tool("java").get_program());
        command.args(["-Xmx64m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dzookeeper.preAllocSize=1024"]);
        command.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain").arg(folder.join("zoo.cfg"));
        self.servers[server] = Some(Process::start(&mut command, &folder.join("log")));
    }

    pub fn await_serving(&self, server: usize) {
        until("the ZooKeeper server serves", || exchange(&self.addresses[server], 2181, "srvr").contains("Mode: "));
    }
}
