//! The server's socket, and the URLs that lead to it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use axum::Router;
use axum_server::{
    Handle, Server,
    accept::{TcpConfigAcceptor, TcpKeepaliveConfig, TcpSocketConfig},
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinHandle,
};

use crate::{
    client::parse_addresses,
    error::{Error, OrFail, Result},
    local::DEFAULT_LISTEN,
};

/// A fleet's agents all connect at once after a restart.
const BACKLOG: u32 = 4096;
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(60);
const IDLE_TIME: Duration = Duration::from_secs(600);
/// For answers that are on their way when the server stops. Streams are cut after it.
const LAST_ANSWERS_TIME: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(next_help_heading = "Network", about = None, long_about = None)]
pub(super) struct ListenArgs {
    /// Port 0 picks one. Beyond loopback it needs --tls-cert or --plain-http
    #[arg(long, env = "BERTH_LISTEN", default_value = DEFAULT_LISTEN, value_name = "HOST:PORT", hide_env_values = true)]
    listen: String,

    /// Serve HTTPS with this certificate chain
    #[arg(long, value_name = "PEM", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Listen beyond loopback without TLS, where tokens and secrets can be overheard
    #[arg(long, conflicts_with = "tls_cert")]
    plain_http: bool,

    /// Where the cell's other servers reach this one [default: from --listen]
    #[arg(long, value_name = "URL", requires = "kafka", value_parser = parse_url)]
    url: Option<String>,
}

/// What the flags ask for, known to be allowed.
pub(super) struct Endpoint {
    address: SocketAddr,
    /// If the flag gave a name, which is what a certificate is likely to be for.
    host: Option<String>,
    tls: Option<RustlsConfig>,
    url: Option<String>,
}

pub(super) struct Listener {
    socket: TcpListener,
    endpoint: Endpoint,
}

pub(super) struct Serving {
    handle: Handle<SocketAddr>,
    task: JoinHandle<io::Result<()>>,
}

impl ListenArgs {
    pub(super) fn leave_default_if_taken(&mut self) {
        if self.listen == DEFAULT_LISTEN && std::net::TcpListener::bind(DEFAULT_LISTEN).is_err() {
            self.listen = SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).to_string();
        }
    }

    pub(super) async fn check(self) -> Result<Endpoint> {
        let Self { listen, tls_cert, tls_key, plain_http, url } = self;
        let unusable = |cause| Error::usage(format!("--listen {listen}: {cause}; write one like {DEFAULT_LISTEN}"));
        let found = listen.to_socket_addrs().map_err(|error| unusable(error.to_string()))?;
        let address = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| unusable("it has no address".to_owned()))?;
        let is_named = listen.parse::<SocketAddr>().is_err();
        let host = listen.rsplit_once(':').filter(|_| is_named).map(|(host, _)| host.to_owned());
        let tls = match tls_cert.zip(tls_key) {
            Some((cert, key)) => Some(RustlsConfig::from_pem_file(&cert, &key).await.map_err(|cause| {
                Error::usage(format!("cannot serve TLS with {} and {}: {cause}", cert.display(), key.display()))
            })?),
            None if plain_http || address.ip().to_canonical().is_loopback() => None,
            None => {
                return Err(Error::usage(format!(
                    "other machines can reach {listen}, and a token lets them run commands on this one; \
                     serve TLS with --tls-cert and --tls-key, or pass --plain-http if the network is trusted"
                )));
            }
        };
        Ok(Endpoint { address, host, tls, url })
    }
}

impl Endpoint {
    pub(super) async fn bind(self) -> Result<Listener> {
        let listen = || -> io::Result<_> {
            let socket = if self.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(self.address)?;
            Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (address, socket) = listen().or_cannot(format_args!("listen on {} (see --listen)", self.address))?;
        Ok(Listener { socket, endpoint: Self { address, ..self } })
    }
}

impl Listener {
    pub(super) fn url(&self) -> String {
        self.url_at(self.endpoint.host.clone().unwrap_or_else(|| self.endpoint.address.ip().to_string()))
    }

    pub(super) fn local_url(&self) -> String {
        match self.endpoint.address.ip() {
            ip if !ip.is_unspecified() => self.url(),
            IpAddr::V4(_) => self.url_at(Ipv4Addr::LOCALHOST.to_string()),
            IpAddr::V6(_) => self.url_at(Ipv6Addr::LOCALHOST.to_string()),
        }
    }

    /// On every address of the machine, it is reached at its node's, or else by the machine's name.
    pub(super) fn public_url(&self, advertised: Option<&str>) -> String {
        match &self.endpoint.url {
            Some(url) => url.clone(),
            None if self.endpoint.address.ip().is_unspecified() => {
                self.url_at(advertised.map_or_else(berth_agent::host_name, str::to_owned))
            }
            None => self.url(),
        }
    }

    /// The machine's address for those who reach this socket, if that can be told.
    pub(super) fn ip(&self) -> Option<IpAddr> {
        let listened = self.endpoint.address.ip();
        if !listened.is_unspecified() {
            return Some(listened);
        }
        let named = (berth_agent::host_name(), 0).to_socket_addrs().ok()?.map(|address| address.ip());
        named.filter(|ip| !ip.is_loopback()).min_by_key(IpAddr::is_ipv6)
    }

    pub(super) fn serve(self, router: Router) -> Serving {
        let (handle, service) = (Handle::new(), router.into_make_service());
        let keepalive = TcpKeepaliveConfig::new().time(Duration::from_secs(60));
        let tcp = TcpConfigAcceptor::new(TcpSocketConfig::new().nodelay(true).keepalive(keepalive));
        let mut server = Server::<SocketAddr>::from_listener(self.socket)
            .handle(handle.clone())
            .first_request_timeout(FIRST_REQUEST_TIME);
        server.http_builder().http1().header_read_timeout(IDLE_TIME);
        let task = match self.endpoint.tls {
            Some(tls) => tokio::spawn(server.acceptor(RustlsAcceptor::new(tls).acceptor(tcp)).serve(service)),
            None => tokio::spawn(server.acceptor(tcp).serve(service)),
        };
        Serving { handle, task }
    }

    fn url_at(&self, host: String) -> String {
        let scheme = if self.endpoint.tls.is_some() { "https" } else { "http" };
        let host = if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host };
        format!("{scheme}://{host}:{}", self.endpoint.address.port())
    }
}

impl Serving {
    pub(super) async fn stop(self) {
        self.handle.graceful_shutdown(Some(LAST_ANSWERS_TIME));
        let _ = self.task.await;
    }
}

fn parse_url(text: &str) -> Result<String> {
    match &parse_addresses(text)?[..] {
        [url] => Ok(url.as_str().trim_end_matches('/').to_owned()),
        _ => Err(Error::usage("give one URL")),
    }
}
