//! A stand-in for the two routes of a k3s server that a kubelet gets its certificates from.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::layout::TOKEN;
use crate::harness::{ADDRESS, Tenant};

/// Shorter than the test, whose later steps therefore need a renewal.
const LIFE: Duration = Duration::from_secs(30);

pub struct Supervisor {
    pub address: SocketAddr,
    server: Option<Arc<Server>>,
}

struct Server {
    tls: Arc<ServerConfig>,
    authority: Authority,
    is_up: AtomicBool,
}

/// The tenant's, for servers and clients alike.
struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
}

impl Supervisor {
    /// It answers 503 until it is [brought up](Self::bring_up).
    pub fn start(tenant: &Tenant, name: &str) -> Self {
        let read = |file| fs::read_to_string(tenant.kubeconfig.with_file_name(file)).unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("{}-ca", tenant.name));
        let issuer = Issuer::new(params, KeyPair::from_pem(&read("ca.key")).unwrap());
        let authority = Authority { issuer, pem: read("ca.crt") };
        let (leaf, key) = authority.issue([name.to_owned()], Duration::from_secs(3600));
        let chain = vec![CertificateDer::from_pem_slice(leaf.as_bytes()).unwrap()];
        #[allow(deprecated, reason = "ring is the library that podferry is built with")]
        let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap();
        let server = Arc::new(Server { tls: Arc::new(tls), authority, is_up: AtomicBool::new(false) });

        let listener = TcpListener::bind((ADDRESS, 0)).unwrap();
        let (address, weak) = (listener.local_addr().unwrap(), Arc::downgrade(&server));
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let Some(server) = weak.upgrade() else { return };
                thread::spawn(move || server.answer(connection));
            }
        });
        Self { address, server: Some(server) }
    }

    pub fn bring_up(&self) {
        self.server.iter().for_each(|server| server.is_up.store(true, Ordering::SeqCst));
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // The listener's thread wakes up, finds the server gone, and ends.
        self.server = None;
        let _ = TcpStream::connect(self.address);
    }
}

impl Server {
    fn answer(&self, connection: TcpStream) -> io::Result<()> {
        let mut stream = StreamOwned::new(ServerConnection::new(self.tls.clone()).unwrap(), connection);
        let mut lines = BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let request = lines.next().unwrap_or_default();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: HashMap<_, _> = lines.filter_map(header).collect();
        let (code, body) = self.route(&request, |name| headers.get(name).map_or("", String::as_str));
        write!(stream, "HTTP/1.1 {code} \r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        stream.conn.send_close_notify();
        stream.flush()
    }

    fn route<'a>(&self, request: &str, header: impl Fn(&str) -> &'a str) -> (u16, String) {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("node:{TOKEN}")));
        let is_node = (header("k3s-node-name"), header("k3s-node-password")) == ("c1-server-0", TOKEN);
        match request.trim_end_matches(" HTTP/1.1") {
            _ if !self.is_up.load(Ordering::SeqCst) => (503, String::new()),
            _ if header("authorization") != login => (401, String::new()),
            "GET /v1-k3s/client-ca.crt" => (200, self.authority.pem.clone()),
            "GET /v1-k3s/serving-kubelet.crt" if is_node => {
                let names = header("k3s-node-ip").split(',').chain(["c1-server-0"]).map(str::to_owned);
                let (leaf, key) = self.authority.issue(names, LIFE);
                (200, leaf + &self.authority.pem + &key)
            }
            _ => (403, String::new()),
        }
    }
}

impl Authority {
    /// A serving certificate and its key.
    fn issue(&self, names: impl IntoIterator<Item = String>, life: Duration) -> (String, String) {
        let (mut params, key) = (CertificateParams::new(Vec::from_iter(names)).unwrap(), KeyPair::generate().unwrap());
        params.not_after = (SystemTime::now() + life).into();
        (params.signed_by(&key, &self.issuer).unwrap().pem(), key.serialize_pem())
    }
}
