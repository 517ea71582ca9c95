//! The link of the agent that runs inside a server.

use std::sync::Arc;

use async_trait::async_trait;
use berth_domain::{
    Actor,
    protocol::{Caller, Found, Join, LinkError, Lookup, Orders, OrdersMark, Reports, ServerLink, Welcome},
};

use super::HttpLink;
use crate::Hub;

pub(crate) struct BuiltInLink {
    hub: Arc<Hub>,
    to_leader: HttpLink,
}

impl BuiltInLink {
    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        Self { to_leader: HttpLink::to_leader(&hub), hub }
    }

    async fn leads(&self) -> Result<bool, LinkError> {
        Ok(self.hub.leader().await?.is_none())
    }
}

#[async_trait]
impl ServerLink for BuiltInLink {
    async fn join(&self, join: &Join) -> Result<Welcome, LinkError> {
        if !self.leads().await? {
            return self.to_leader.join(join).await;
        }
        Ok(self.hub.join(Actor::server(), join.clone()).await?)
    }

    async fn heartbeat(&self, caller: &Caller) -> Result<Welcome, LinkError> {
        if !self.leads().await? {
            return self.to_leader.heartbeat(caller).await;
        }
        Ok(self.hub.heartbeat(caller.clone()).await?)
    }

    async fn orders(&self, caller: &Caller, seen: Option<OrdersMark>) -> Result<Orders, LinkError> {
        if !self.leads().await? {
            return self.to_leader.orders(caller, seen).await;
        }
        Ok(self.hub.orders(caller.clone(), seen).await?)
    }

    async fn report(&self, caller: &Caller, reports: &Reports) -> Result<(), LinkError> {
        if !self.leads().await? {
            return self.to_leader.report(caller, reports).await;
        }
        Ok(self.hub.report(Actor::server(), caller.clone(), reports.clone()).await?)
    }

    async fn look_up(&self, caller: &Caller, lookup: &Lookup) -> Result<Found, LinkError> {
        if !self.leads().await? {
            return self.to_leader.look_up(caller, lookup).await;
        }
        Ok(self.hub.look_up(caller.clone(), lookup.clone()).await?)
    }
}
