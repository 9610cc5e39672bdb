//! The listener itself: certificate files, bad bodies and slow clients.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::support::api::{Api, RUNTIME};
use crate::support::install::{Replica, bundle, shipped};
use crate::support::manifests::{member, pod, postgres, review};
use crate::support::plane::Plane;
use crate::support::process::{run, shardspread};
use crate::support::trial::Trial;
use crate::support::{repository, until};

fn with_files(plane: &Plane, folder: &str, more: &[&str]) -> Replica {
    let [cert, key] = ["tls.crt", "tls.key"].map(|name| plane.file(folder).join(name).display().to_string());
    let replica =
        Replica::start(plane, "replica", "admin", &[&["serve", "--tls-cert", &cert, "--tls-key", &key], more].concat());
    replica.await_ready();
    replica
}

#[test]
fn certificate_files_reload_through_a_symlink_swap_and_a_bad_pair_is_ignored() {
    let plane = Plane::start(&[]);
    for object in shipped().iter().filter(|object| object["kind"].to_string().contains("WebhookConfiguration")) {
        plane.api.create("", object);
    }
    let [first, second, _] = ["first", "second", "torn"].map(|name| {
        run(Command::new("bash").arg(repository("certs/generate.sh")).arg(plane.file(name)), "").ok();
        fs::read_to_string(plane.file(name).join("ca.crt")).unwrap()
    });
    fs::copy(plane.file("first/tls.key"), plane.file("torn/tls.key")).unwrap();
    fs::copy(plane.file("first/ca.crt"), plane.file("torn/ca.crt")).unwrap();
    let swap = |to: &str| {
        symlink(to, plane.file("next")).and_then(|()| fs::rename(plane.file("next"), plane.file("data"))).unwrap();
    };
    swap("first");
    let replica = with_files(
        &plane,
        "data",
        &["--tls-ca", plane.file("data/ca.crt").to_str().unwrap(), "--log-format=json", "--timing=ca_overlap=3s"],
    );
    let is_trusted_by = |ca: &str| Api::webhook(replica.port, ca).raw("POST", "/mutate", "").0 == 400;
    assert_eq!(bundle(&plane.api), first, "it is ready only once its CA is published");

    swap("torn");
    until("the pair is refused", || replica.process.log().contains("keeping the last good certificate"));
    assert!(is_trusted_by(&first));
    // The certificate and key are renewed some time before their CA.
    fs::create_dir(plane.file("early")).unwrap();
    for (from, name) in [("second", "tls.crt"), ("second", "tls.key"), ("first", "ca.crt")] {
        fs::copy(plane.file(from).join(name), plane.file("early").join(name)).unwrap();
    }
    swap("early");
    until("it waits for the CA", || replica.process.log().contains("is not signed by the CA that is published"));
    assert!(is_trusted_by(&first));
    swap("second");
    until("the new pair is served", || is_trusted_by(&second));
    assert_eq!(bundle(&plane.api), format!("{second}{first}"), "the CA comes first");
    assert!(!is_trusted_by(&first));
    assert!(
        replica
            .process
            .log()
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok_and(|log| log["message"].is_string()))
    );
}

#[test]
fn bad_bodies_are_refused_and_stalled_clients_give_way() {
    let plane = Plane::start(&[]);
    let replica = with_files(&plane, "", &[]);
    let post = |body: Vec<u8>| {
        Api::new(&format!("https://127.0.0.1:{}", replica.port), &plane.ca, None)
            .raw("POST", "/mutate?timeout=5s", body)
            .0
    };
    let padded = |size: usize| {
        let mut body = review("default", &pod("web", &json!({}))).to_string().into_bytes();
        body.resize(size, b' ');
        body
    };
    assert_eq!([b"{}".to_vec(), padded(8 << 20), padded((8 << 20) + 1)].map(post), [400, 200, 413]);

    // More than it has places for: some silent, and some stopped in the middle of a handshake.
    let stalled = (0..890).map(|number| {
        let mut stream = TcpStream::connect(("127.0.0.1", replica.port)).unwrap();
        stream.write_all(&[0x16, 3, 1][..number % 4]).unwrap();
        stream
    });
    let stalled: Vec<_> = stalled.collect();
    assert_eq!(post(padded(1000)), 200);
    let is_open = |stream: &&TcpStream| {
        stream.set_nonblocking(true).is_ok()
            && stream.peek(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    let open = stalled.iter().filter(is_open).count();
    assert!((1..880).contains(&open), "the answer came by displacing some, not by outwaiting all: {open} are open");
}

#[test]
fn timings_that_contradict_each_other_stop_the_start() {
    for (timing, why) in [
        ("lease_duration=5s", "two replicas lead at once"),
        ("lease=5s", "no timing is called lease"),
        ("5s", "FIELD=DURATION"),
    ] {
        let ran = run(shardspread().args(["serve", "--timing", timing]).env("KUBECONFIG", "/dev/null"), "");
        assert!(ran.code == 2 && ran.err.contains(why), "{timing}: {} {}", ran.code, ran.err);
    }
}

#[test]
fn a_replica_without_access_is_not_ready_and_says_why() {
    let plane = Plane::start(&[]);
    until("there is an account", || {
        plane.api.raw("GET", "/api/v1/namespaces/default/serviceaccounts/default", "").0 == 200
    });
    plane.kubeconfig("nobody", &plane.token("default", "default"));
    let replica = Replica::start(&plane, "replica", "nobody", &["serve"]);
    until(
        "it names the kind",
        || matches!(replica.admin("/readyz"), (503, why) if why.contains("cannot list nodes") && why.contains("forbidden")),
    );
    assert_eq!(replica.admin("/healthz").0, 200);
}

#[test]
fn a_replica_that_is_starting_leaves_a_new_pod_to_the_failure_policy() {
    let plane = Plane::start(&[]);
    until("there is an account", || {
        plane.api.raw("GET", "/api/v1/namespaces/default/serviceaccounts/default", "").0 == 200
    });
    plane.kubeconfig("nobody", &plane.token("default", "default"));
    let [cert, key] = ["tls.crt", "tls.key"].map(|name| plane.file(name).display().to_string());
    let replica = Replica::start(&plane, "replica", "nobody", &["serve", "--tls-cert", &cert, "--tls-key", &key]);
    let webhook = Api::new(&format!("https://127.0.0.1:{}", replica.port), &plane.ca, None);
    let post = || webhook.raw("POST", "/mutate", review("shop", &member(&postgres(3), 0)).to_string());
    until("it listens", || post().0 != 0);
    assert_eq!(post(), (503, "this replica is still starting\n".into()));
}

#[test]
fn a_connection_from_a_tenants_pod_is_closed() {
    let trial = Trial::with_flags(&["--caller-namespaces=Proxy"]);
    trial.add_nodes("a1");
    let replica = &trial.install().replicas[0];
    trial.api.create("", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "proxy"}}));
    for (namespace, address) in [("shop", "127.97.0.1"), ("proxy", "127.97.0.2")] {
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        until("the namespace takes pods", || trial.api.try_call("POST", &path, &pod("web", &json!({}))).is_ok());
        trial.api.patch(&format!("{path}/web/status"), &json!({"status": {"podIP": address}}));
    }
    trial.catch_up();

    // Plain text is no TLS handshake, so a caller that is let in gets an alert back.
    let is_answered = |source: &str| {
        RUNTIME.block_on(async {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind((source.parse::<Ipv4Addr>().unwrap(), 0).into()).unwrap();
            let mut stream = socket.connect((Ipv4Addr::LOCALHOST, replica.port).into()).await.unwrap();
            stream.write_all(b"hello\n").await.is_ok() && stream.read_u8().await.is_ok()
        })
    };
    assert_eq!(["127.97.0.1", "127.97.0.2", "127.97.0.3"].map(is_answered), [false, true, true]);
    assert_eq!(replica.metric("callers_refused_total"), 1);
}
