//! A replica that reaches the API server, but whose cache is stuck.

use std::fs;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::support::api::{Api, RUNTIME};
use crate::support::install::{LEASE, Replica, bundle};
use crate::support::manifests::{postgres, store};
use crate::support::process::{Process, free_port, tool};
use crate::support::trial::Trial;
use crate::support::until;

const GONE: &str = r#"{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}"#;

/// Passes plain HTTP on. While `is_stuck`, watches of pods expire and lists of pods get no answer.
async fn relay(mut from: TcpStream, port: u16, mut is_stuck: watch::Receiver<bool>) -> std::io::Result<()> {
    let mut to = TcpStream::connect(("127.0.0.1", port)).await?;
    let (mut request, mut answer, mut is_pod_watch) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    loop {
        tokio::select! {
            read = from.read(&mut request) => {
                let bytes = &request[..read?];
                let is_for_pods = bytes.starts_with(b"GET /api/v1/pods?");
                is_pod_watch = is_for_pods && String::from_utf8_lossy(bytes).contains("watch=true");
                let is_held = is_for_pods && *is_stuck.borrow();
                match () {
                    () if bytes.is_empty() => return Ok(()),
                    () if is_held && is_pod_watch => {
                        return from.write_all(format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{GONE}\n").as_bytes()).await;
                    }
                    () if is_held => {}
                    () => to.write_all(bytes).await?,
                }
            }
            read = to.read(&mut answer) => match read? {
                0 => return Ok(()),
                read => from.write_all(&answer[..read]).await?,
            },
            () = async { drop(is_stuck.wait_for(|is_stuck| *is_stuck).await) }, if is_pod_watch => return Ok(()),
        }
    }
}

#[test]
fn a_relist_that_never_comes_shows_its_age_refuses_evictions_and_costs_the_lease() {
    let mut trial = Trial::new();
    trial.add_nodes("a1 b1");
    trial.create(&store(1, 2));
    trial.expect(2, 0);
    let (upstream, (switch, is_stuck)) = (free_port(), watch::channel(false));
    let mut kubectl = trial.plane.as_admin(tool("kubectl"));
    let _plain = Process::start(
        kubectl.args(["proxy", "--address=127.0.0.1", &format!("--port={upstream}")]),
        &trial.plane.file("proxy.log"),
    );
    // Each call that fails lengthens the replica's pause before the next.
    until("the proxy listens", || std::net::TcpStream::connect(("127.0.0.1", upstream)).is_ok());
    let (listener, mut relays) = (RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), JoinSet::new());
    let config = fs::read_to_string(trial.plane.file("shardspread.kubeconfig")).unwrap();
    let config = config.replace(&trial.plane.url, &format!("http://{}", listener.local_addr().unwrap()));
    fs::write(trial.plane.file("relayed.kubeconfig"), config).unwrap();
    let accept = async move {
        let mut connections = JoinSet::new();
        while let (Ok((from, _)), ..10_000) = (listener.accept().await, connections.len()) {
            connections.spawn(relay(from, upstream, is_stuck.clone()));
        }
    };
    relays.spawn_on(accept, RUNTIME.handle());

    let stuck = Replica::start(&trial.plane, "stuck", "relayed", &["serve", "--timing=unready_cache_age=20s"]);
    stuck.await_ready();
    let (install, plane) = trial.install_mut();
    for replica in &install.replicas {
        replica.process.terminate();
    }
    until("it leads", || stuck.metric("leader") == 1);
    install.replicas.clear();
    install.endpoints.lock().clear();
    install.add_replicas(plane, 1);

    switch.send_replace(true);
    until("it shows its age", || stuck.metric("cache_age_seconds") >= 10);
    assert!(!stuck.admin("/readyz").1.contains(" 0 s"), "{:?}", stuck.admin("/readyz"));
    let request =
        json!({"uid": "1", "namespace": "shop", "name": "store-0", "operation": "CREATE", "subResource": "eviction"});
    let request =
        hyper::Request::post("/evict?timeout=1s").body(json!({"request": request}).to_string().into_bytes().into());
    let answer = RUNTIME.block_on(Api::webhook(stuck.port, &bundle(&trial.api)).0.send(request.unwrap())).unwrap();
    assert_eq!(answer.headers()["connection"], "close");
    let body = RUNTIME.block_on(answer.into_body().collect_bytes()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&body).unwrap()["response"]["status"]["code"], 429);
    until("it turns unready", || stuck.admin("/readyz").0 == 503);
    until("its peer leads", || trial.api.get(LEASE)["spec"]["holderIdentity"] == trial.install().replicas[0].name);
    assert_eq!(stuck.metric("leader"), 0);
    trial.create(&postgres(2));
    until("the peer makes the budget", || trial.api.list(&trial.path("poddisruptionbudgets")).len() == 2);

    // The list that hangs is never answered, so only its deadline can end it.
    switch.send_replace(false);
    until("it has caught up", || stuck.metric("cache_age_seconds") <= 4);
    stuck.await_ready();
}
