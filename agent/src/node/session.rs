//! Joining the cell, and then heartbeats, orders and reports side by side.

use std::{convert::Infallible, sync::Arc, time::Duration};

use berth_domain::protocol::{Join, LinkError, Orders, OrdersMark, Reports, Welcome};
use tokio::time::{sleep, timeout};

use super::{Node, garbage};
use crate::{AgentError, linux::clock::Uptime};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Short, since a lease may be running out meanwhile.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Why a session is over.
type Lapse = String;

pub(crate) async fn keep(node: &Arc<Node>) -> AgentError {
    loop {
        let engine = node.engine.connect().await.inspect_err(|fault| tracing::debug!("{fault}")).ok();
        let info = node.describe(engine.as_ref().map(|engine| engine.version.as_str()));
        let join = Join { caller: node.caller.clone(), cell: node.folder.cell(), node: info };
        let (sent, welcome) = match persist(|| timed(node.link().join(&join))).await {
            Ok(answer) => answer,
            Err(refusal) => return refusal,
        };
        if let Err(fault) = node.folder.belong_to(welcome.cell) {
            return AgentError::Unusable(fault);
        }
        node.joined.cancel();
        let Err(lapse) = attend(node, sent, welcome, engine.is_some()).await;
        tracing::info!("joining again: {lapse}");
        sleep(FIRST_PAUSE * 5).await;
    }
}

async fn attend(node: &Arc<Node>, sent: Uptime, welcome: Welcome, has_engine: bool) -> Result<Infallible, Lapse> {
    // Leases may have passed to others while the node was away, so none is renewed before the orders are known.
    let mark = fetch_orders(node, None).await?;
    renew(node, sent, &welcome);
    tokio::select! {
        lapse = beat(node, sent, welcome.clone()) => lapse,
        lapse = follow(node, mark) => lapse,
        lapse = report(node) => lapse,
        never = garbage::collect(node) => match never {},
        () = node.engine.appears(welcome.heartbeat_every.duration()), if !has_engine => {
            Err("a container engine has come up".to_owned())
        }
    }
}

async fn beat(node: &Node, mut sent: Uptime, mut welcome: Welcome) -> Result<Infallible, Lapse> {
    loop {
        sleep((sent + welcome.heartbeat_every.duration()).remaining()).await;
        // An answer that takes longer renews next to nothing, and another server may be quicker.
        let patience = welcome.lease_ttl.duration() / 2;
        let heartbeat = || async {
            let late = |_| LinkError::Unavailable("a heartbeat was not answered".to_owned());
            timeout(patience, timed(node.link().heartbeat(&node.caller))).await.map_err(late)?
        };
        (sent, welcome) = persist(heartbeat).await.map_err(|refusal| refusal.to_string())?;
        renew(node, sent, &welcome);
    }
}

fn renew(node: &Node, sent: Uptime, welcome: &Welcome) {
    // Killing takes a moment too.
    node.lease_deadline.send_replace(sent + welcome.lease_ttl.duration().mul_f32(0.95));
}

async fn follow(node: &Arc<Node>, mut mark: OrdersMark) -> Result<Infallible, Lapse> {
    loop {
        mark = fetch_orders(node, Some(mark)).await?;
    }
}

async fn fetch_orders(node: &Arc<Node>, seen: Option<OrdersMark>) -> Result<OrdersMark, Lapse> {
    let orders = persist(|| node.link().orders(&node.caller, seen)).await.map_err(|refusal| refusal.to_string())?;
    let Orders { cell, mark, .. } = orders;
    if node.folder.cell() != Some(cell) {
        return Err(format!("the orders came from another cell, {cell}"));
    }
    node.obey(orders);
    Ok(mark)
}

async fn report(node: &Node) -> Result<Infallible, Lapse> {
    let mut most = Reports::MOST;
    loop {
        let (reports, count) = node.outbox.oldest(most).await;
        if let Err(refusal) = persist(|| node.link().report(&node.caller, &reports)).await {
            // If the node itself is welcome, the reports are at fault, and must not hold up later ones.
            node.link().heartbeat(&node.caller).await.map_err(|_| refusal.to_string())?;
            if count > 1 {
                most = count / 2;
                continue;
            }
            tracing::error!("the server refuses a report: {refusal}");
        }
        node.outbox.drop_oldest(count);
        most = Reports::MOST.min(most * 2);
    }
}

async fn timed<T>(call: impl Future<Output = Result<T, LinkError>>) -> Result<(Uptime, T), LinkError> {
    let sent = Uptime::now();
    Ok((sent, call.await?))
}

/// Calls until the server answers or refuses.
pub(crate) async fn persist<T, Call>(call: impl Fn() -> Call) -> Result<T, AgentError>
where
    Call: Future<Output = Result<T, LinkError>>,
{
    let (mut pause, mut has_warned) = (FIRST_PAUSE, false);
    loop {
        match call().await {
            Ok(answer) => return Ok(answer),
            Err(LinkError::Refused { code, detail }) => return Err(AgentError::Refused { code, detail }),
            Err(LinkError::Unavailable(cause)) if pause == LONGEST_PAUSE && !has_warned => {
                has_warned = true;
                tracing::warn!("the agent is waiting for the server: {cause}");
            }
            Err(LinkError::Unavailable(_)) => {}
        }
        sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
