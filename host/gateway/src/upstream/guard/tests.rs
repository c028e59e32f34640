//! The guard, on a network that the tests make up. Whatever address is dialled, the connection goes to a toy agent on
//! loopback or to nothing.

use std::collections::VecDeque;

use agentwicket_core::Replica;
use agentwicket_core::config::AdminGateway;
use bytes::Bytes;
use hyper::Request;
use parking_lot::Mutex;
use rustls::RootCertStore;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::*;
use crate::catalog::{Catalog, EditError};
use crate::decider::{Maker, Switch};
use crate::upstream::{Arrival, Dialer, Dns, Fleet};

const PUBLIC: &str = "93.184.215.14";
const PUBLIC_V6: &str = "2606:2800:21f::1";
const PRIVATE: &str = "10.1.2.3";
const NOT_PUBLIC: [&str; 24] = [
    "0.0.0.0",
    "10.0.0.1",
    "100.100.100.200",
    "127.0.0.1",
    "168.63.129.16",
    "169.254.169.254",
    "172.31.255.255",
    "192.168.1.1",
    "198.18.0.1",
    "224.0.0.1",
    "255.255.255.255",
    "::",
    "::1",
    "::127.0.0.1",
    "::ffff:127.0.0.1",
    "::ffff:169.254.169.254",
    "::ffff:0:10.0.0.1",
    "64:ff9b::10.0.0.1",
    "64:ff9b:1::1",
    "2001::1",
    "2002:a00:1::",
    "fd00:ec2::254",
    "fe80::1",
    "ff02::1",
];

#[derive(Default)]
struct Fake {
    /// Each lookup takes the next answer, and the last one stays.
    answers: Mutex<VecDeque<Vec<IpAddr>>>,
    dialled: Mutex<Vec<SocketAddr>>,
    agent: Option<SocketAddr>,
}

impl Network for Fake {
    fn resolve<'a>(&'a self, socket: &'a str) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        let port = socket.rsplit_once(':').unwrap().1.parse().unwrap();
        let mut answers = self.answers.lock();
        let answer = if answers.len() > 1 { answers.pop_front() } else { answers.front().cloned() };
        let found = answer.map(|addresses| addresses.into_iter().map(|ip| SocketAddr::new(ip, port)).collect());
        Box::pin(std::future::ready(found.ok_or(io::ErrorKind::NotFound.into())))
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>> {
        self.dialled.lock().push(address);
        Box::pin(async { TcpStream::connect(self.agent.ok_or(io::ErrorKind::ConnectionRefused)?).await })
    }
}

impl Fake {
    fn answer(&self, answers: &[&[&str]]) {
        *self.answers.lock() = answers.iter().map(|it| it.iter().map(|ip| ip.parse().unwrap()).collect()).collect();
    }

    fn take_dialled(&self) -> Vec<String> {
        self.dialled.lock().drain(..).map(|address| address.to_string()).collect()
    }
}

struct Rig {
    network: Arc<Fake>,
    fleet: Arc<Fleet>,
    catalog: Arc<Catalog>,
    gateway: AdminGateway,
}

fn settings(allowed: &[&str]) -> Settings {
    Settings::from_value(json!({
        "state": "memory",
        "auth": {"api_keys": [{"key": "the-key-of-olga-0123", "principal": "olga"}]},
        "admin": {"gateways": [{"id": "main"}], "allow_upstream_networks": allowed},
    }))
}

fn dialer(allowed: &[&str], network: &Arc<Fake>) -> Dialer {
    Dialer::new(RootCertStore::empty(), Guard { network: network.clone(), ..Guard::new(&settings(allowed)).unwrap() })
}

impl Rig {
    async fn new(allowed: &[&str]) -> Self {
        Self::on(Fake::default(), allowed).await
    }

    async fn with_agent(allowed: &[&str]) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let agent = Some(socket.local_addr().unwrap());
        tokio::spawn(axum::serve(socket, axum::Router::new().fallback("hello")).into_future());
        Self::on(Fake { agent, ..Fake::default() }, allowed).await
    }

    async fn on(network: Fake, allowed: &[&str]) -> Self {
        let (network, settings) = (Arc::new(network), settings(allowed));
        let fleet = Fleet::start(Switch::new(settings.engine().unwrap()), dialer(allowed, &network), Dns::default());
        let catalog = Catalog::start(settings, Maker::Native, fleet.clone()).await.unwrap();
        Self { network, fleet, gateway: catalog.gateways().remove(0), catalog }
    }

    /// The new resource's ID, or the refusal.
    async fn save(&self, url: &str) -> Result<String, String> {
        let name = rand::random::<u64>().to_string();
        let fields = fields(json!({"kind": "mcp_upstream", "name": name, "upstream_url": url}));
        self.catalog.create(&self.gateway, fields).await.map(|entry| entry.record.id.clone()).map_err(refusal)
    }

    async fn patch(&self, id: &str, changes: Value) -> Result<(), String> {
        self.catalog.patch(&self.gateway, id, fields(changes)).await.map(drop).map_err(refusal)
    }

    /// The replica that the engine names for a published URL.
    fn published(url: &str) -> Replica {
        let resource = json!({"kind": "mcp_upstream", "name": "tools", "upstream_url": url});
        let config = json!({"auth": "external", "published": [{"id": "r", "tenant_id": "t", "resource": resource}]});
        Settings::from_value(config).engine().unwrap().resources().next().unwrap().1.remove(0)
    }

    /// Whether a request got its whole answer.
    async fn call(&self, replica: Replica) -> bool {
        let mut upstream = self.fleet.send(&Arc::new(replica), Some(Request::new(Bytes::new().into())));
        loop {
            match upstream.next().await {
                Arrival::Head(..) | Arrival::Chunk(_) => {}
                last => return matches!(last, Arrival::End),
            }
        }
    }
}

fn fields(object: Value) -> serde_json::Map<String, Value> {
    object.as_object().unwrap().clone()
}

fn refusal(error: EditError) -> String {
    let EditError::Invalid(faults) = error else { panic!("{error:?}") };
    faults[0].to_string()
}

#[tokio::test]
async fn an_address_that_is_not_public_is_neither_saved_nor_dialled() {
    let rig = Rig::new(&[]).await;
    for address in NOT_PUBLIC {
        let literal = format!("https://{}", SocketAddr::new(address.parse().unwrap(), 443));
        for (url, answer) in [
            (&*literal, &[PUBLIC][..]),
            ("https://agent.invalid", &[address]),
            ("https://agent.invalid", &[PUBLIC, address]),
        ] {
            rig.network.answer(&[answer]);
            let refusal = rig.save(url).await.unwrap_err();
            assert!(refusal.starts_with("upstream_url: the host has an address that is neither"), "{url}: {refusal}");
            assert!(!rig.call(Rig::published(url)).await);
        }
    }
    assert_eq!(rig.network.take_dialled(), [""; 0]);
}

#[tokio::test]
async fn a_host_that_the_resolver_reads_as_a_number_is_judged_by_that_number() {
    let rig = Rig::new(&[]).await;
    rig.network.answer(&[&["127.0.0.1"]]);
    for host in ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "%31%32%37.0.0.1", "localhost."] {
        assert!(rig.save(&format!("https://{host}/")).await.unwrap_err().starts_with("upstream_url: "), "{host}");
    }
}

#[tokio::test]
async fn a_public_host_is_saved_without_a_connection_and_only_with_https() {
    for allowed in [&[][..], &["10.0.0.0/8"]] {
        let rig = Rig::new(allowed).await;
        assert_eq!(rig.save("https://agent.invalid").await.unwrap_err(), "upstream_url: the host cannot be resolved");
        rig.network.answer(&[&[PUBLIC, PUBLIC_V6]]);
        for host in ["agent.invalid", PUBLIC, &format!("[{PUBLIC_V6}]"), &format!("[::ffff:{PUBLIC}]")] {
            rig.save(&format!("HTTPS://{host}:8443/mcp")).await.unwrap();
            assert!(rig.save(&format!("http://{host}")).await.unwrap_err().contains("use https://"));
        }
        assert_eq!(rig.network.take_dialled(), [""; 0]);
    }
}

#[tokio::test]
async fn the_shortest_url_has_eight_characters() {
    let rig = Rig::new(&[PRIVATE]).await;
    rig.network.answer(&[&[PRIVATE]]);
    rig.save("http://a").await.unwrap();
    assert_eq!(rig.save("http://").await.unwrap_err(), "upstream_url: must have 8 to 2048 characters");
}

#[tokio::test]
async fn a_name_that_is_rebound_after_it_was_saved_is_not_dialled() {
    let rig = Rig::new(&[]).await;
    rig.network.answer(&[&[PUBLIC], &["169.254.169.254"]]);
    let id = rig.save("https://agent.invalid").await.unwrap();
    assert!(!rig.call(Rig::published("https://agent.invalid")).await);
    assert_eq!(rig.network.take_dialled(), [""; 0]);

    rig.patch(&id, json!({"enabled": false})).await.unwrap();
    let listed = json!({"upstreams": [format!("https://{PUBLIC}"), "dns+https://other.invalid"]});
    assert!(rig.patch(&id, listed).await.unwrap_err().starts_with("upstreams[1]: the host has an address"));
}

#[tokio::test]
async fn the_addresses_that_are_dialled_are_those_that_were_checked() {
    let rig = Rig::new(&[]).await;
    rig.network.answer(&[&[PUBLIC_V6, PUBLIC], &[PRIVATE]]);
    rig.call(Rig::published("https://agent.invalid:8443")).await;
    assert_eq!(rig.network.take_dialled(), [format!("[{PUBLIC_V6}]:8443"), format!("{PUBLIC}:8443")]);
}

#[tokio::test]
async fn each_address_of_a_dns_upstream_is_checked() {
    let rig = Rig::new(&[]).await;
    for address in [PRIVATE, PUBLIC] {
        let mut replica = Rig::published("https://agent.invalid");
        replica.address = Some(format!("{address}:443"));
        rig.call(replica).await;
    }
    assert_eq!(rig.network.take_dialled(), [format!("{PUBLIC}:443")]);
}

#[tokio::test]
async fn an_allowed_network_may_be_private_and_plain() {
    let rig = Rig::with_agent(&["10.1.0.0/16", "fd00:1::/32"]).await;
    for (index, address) in [PRIVATE, "::ffff:10.1.0.1", "fd00:1::9"].into_iter().enumerate() {
        let url = format!("http://agent-{index}.invalid");
        rig.network.answer(&[&["10.2.0.1", PUBLIC, address]]);
        rig.save(&url).await.unwrap();
        assert!(rig.call(Rig::published(&url)).await);
        assert_eq!(rig.network.take_dialled(), [SocketAddr::new(address.parse().unwrap(), 80).to_string()]);
    }
    for outside in ["https://10.2.0.1", "https://[::ffff:10.2.0.1]", "https://[fd00:2::9]"] {
        rig.save(outside).await.unwrap_err();
    }
}

#[tokio::test]
async fn the_files_upstream_is_trusted_and_its_connections_are_not_lent() {
    let rig = Rig::with_agent(&[]).await;
    rig.network.answer(&[&[PRIVATE]]);
    assert!(rig.call(Replica::new("http://agent.invalid")).await);
    assert!(!rig.call(Rig::published("http://agent.invalid")).await);
    assert_eq!(rig.network.take_dialled(), [format!("{PRIVATE}:80")]);
}

#[tokio::test]
async fn a_network_that_is_no_longer_allowed_loses_its_open_connections() {
    let rig = Rig::with_agent(&[PRIVATE]).await;
    rig.network.answer(&[&[PRIVATE]]);
    assert!(rig.call(Rig::published("http://agent.invalid")).await);
    rig.fleet.set_dialer(dialer(&[], &rig.network));
    assert!(!rig.call(Rig::published("http://agent.invalid")).await);
}

#[cfg(feature = "ext-proc")]
#[tokio::test]
async fn envoy_is_given_only_an_address_that_was_checked() {
    let (rig, address) = (Rig::new(&[]).await, Address::published("https://agent.invalid").unwrap());
    rig.network.answer(&[&[PUBLIC], &[PRIVATE]]);
    assert_eq!(rig.fleet.guarded_socket(&address).await.unwrap().to_string(), format!("{PUBLIC}:443"));
    assert_eq!(rig.fleet.guarded_socket(&address).await, None);
}
