//! `berth agent`.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket},
    path::PathBuf,
    sync::Arc,
};

use berth_command_api::HttpLink;
use berth_domain::spec::Variables;
use reqwest::Url;

use crate::{
    client::{Client, parse_addresses},
    context::Context,
    error::{Error, Result},
    server::{
        self,
        identity::read_secret,
        node::{NodeArgs, tasks_of},
        process,
    },
};

/// Run this machine as a node of a cell
///
/// It listens on nothing, and waits for a server that is away. Tasks outlive it, and it adopts them when it starts
/// again.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth token create --role agent --node worker-2 > token
  berth agent --server https://berth-1:7420 --data /var/lib/berth --name worker-2 --token-file token")]
pub(crate) struct Args {
    /// A server's URL; repeat it or use commas for several [default: BERTH_ADDR, or your local server]
    #[arg(long, value_name = "URL")]
    server: Vec<String>,

    /// The node's own folder, for its identity and its tasks' files and output
    #[arg(long, value_name = "DIR")]
    data: PathBuf,

    /// Use the token in this file, in place of BERTH_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    #[command(flatten)]
    node: NodeArgs,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    server::log_to_stderr("info");
    let (servers, token) = find_servers(&args, context)?;
    let address = servers.iter().find_map(address_toward);
    let link = HttpLink::new(&servers, &token, server::dialer(context)?);
    let runtime = process::runtime()?;
    let interrupted = process::catch_interrupts(&runtime)?;
    let agent = args.node.open(args.data, address, Variables::new())?;
    let outcome = runtime.block_on(async {
        let offer = async {
            agent.joined().await;
            context.progress(format!("node {} has joined", agent.caller().node));
            link.offer(agent.caller().clone(), tasks_of(&agent)).await;
        };
        tokio::select! {
            refusal = agent.run(Arc::new(link.clone())) => Err(Error::failed("refused", refusal)),
            () = offer => Ok(()),
            () = interrupted => Ok(()),
        }
    });
    runtime.shutdown_background();
    outcome
}

/// Their URLs, and the token to show them.
fn find_servers(args: &Args, context: &Context) -> Result<(Vec<Url>, String)> {
    let given = if args.server.is_empty() { context.addr.clone() } else { Some(args.server.join(",")) };
    let client = Client::discover(given.as_deref(), context.ca_file.as_deref())?;
    let urls = parse_addresses(given.as_deref().unwrap_or(client.address()))?;
    let token = match (&args.token_file, client.token()) {
        (Some(file), _) => read_secret(file)?,
        (None, Some(token)) => token.to_owned(),
        (None, None) => {
            let detail = "an agent needs a token: make one with `berth token create --role agent --node NAME`, \
                and give it in --token-file or BERTH_TOKEN";
            return Err(Error::usage(detail));
        }
    };
    Ok((urls, token))
}

/// Connecting a UDP socket sends nothing, but has the kernel choose the route.
fn address_toward(server: &Url) -> Option<IpAddr> {
    let remote = server.socket_addrs(|| None).ok()?.into_iter().min_by_key(|address| address.is_ipv6())?;
    let any: IpAddr = if remote.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(remote).and_then(|()| socket.local_addr()).ok().map(|local| local.ip())
}
