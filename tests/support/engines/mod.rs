//! Real Patroni, ZooKeeper and ClickHouse servers. Each listens on its usual ports, at a loopback address of its own,
//! and stands behind a simulated pod.

pub mod clickhouse;
pub mod patroni;
pub mod status_pages;
pub mod zookeeper;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

/// The second byte of this test run's addresses. The listener shows other runs that it is taken.
static OWN_SUBNET: LazyLock<(u32, TcpListener)> = LazyLock::new(|| {
    let mut bytes = (0..150).map(|step| 100 + (std::process::id() + step) % 150);
    bytes.find_map(|byte| Some((byte, TcpListener::bind(format!("127.{byte}.0.1:19999")).ok()?))).unwrap()
});

/// Addresses that no other test has, in this run or in one beside it.
pub fn new_addresses(count: usize) -> Vec<String> {
    static NETWORKS: AtomicU8 = AtomicU8::new(1);
    let (run, _listener) = &*OWN_SUBNET;
    let network = NETWORKS.fetch_add(1, Ordering::Relaxed);
    (1..=count).map(|host| format!("127.{run}.{network}.{host}")).collect()
}

/// All that a server sends in reply, until it closes the connection. Empty if it cannot be reached.
fn exchange(address: &str, port: u16, request: &str) -> String {
    let mut reply = String::new();
    if let Ok(mut stream) = TcpStream::connect((address, port)) {
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let _ = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply));
    }
    reply
}
