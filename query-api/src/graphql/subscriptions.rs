//! Subscriptions. Each reads the views from its own position when its client is ready for more, so it misses
//! nothing, buffers little, and holds up nobody.

use std::{sync::Arc, time::Duration};

use async_graphql::{
    Value,
    dynamic::{ResolverContext, SubscriptionFieldFuture},
};
use axum::http::StatusCode;
use berth_domain::Position;
use berth_projections::{RecordFilter, ViewError, Viewpoint, rows::kind};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{arguments::Arguments, connection::to_value, resolvers, scope::Scope};
use crate::{Api, problem::Problem};

/// Records that are read at once.
const BATCH: usize = 200;
/// After a failure of the store.
const RETRY: Duration = Duration::from_millis(500);

/// Values, each with the position that the views had reached for it.
type Updates = BoxStream<'static, Result<(Position, Value), Problem>>;

/// What one look at the views has found.
#[derive(Default)]
struct Look {
    seen: Position,
    values: Vec<Value>,
    is_last: bool,
}

pub(super) fn subscribe(context: ResolverContext<'_>) -> SubscriptionFieldFuture<'_> {
    SubscriptionFieldFuture::new(async move {
        let Scope { api, actor, .. } = Scope::clone(context.data_unchecked::<Arc<Scope>>());
        let (arguments, field) = (Arguments::of(&context), context.field().name());
        let updates = match field {
            "position" => positions(api.clone(), arguments.number("after")?.unwrap_or(0)),
            "records" => {
                let head = api.work(|api| Ok(api.views.head()?));
                let after = match arguments.number("after")? {
                    Some(after) if after <= api.views.position() => after,
                    // Its subscriber may have read a log that has since been restored from an older export.
                    Some(wanted) => match head.await? {
                        head if wanted > head => return Err(Problem::from(ViewError::Future { wanted, head }).into()),
                        _ => wanted,
                    },
                    None if arguments.record_filter()?.has_start() => 0,
                    None => head.await?,
                };
                records(api.clone(), arguments.record_filter()?, after)
            }
            _ => {
                let head = api.work(|api| Ok(api.views.head()?)).await?;
                job(api.clone(), arguments.text("name")?.unwrap_or_default(), head)
            }
        };
        let is_object = field != "position";
        Ok(updates.map_err(Into::into).map_ok(move |(position, value)| {
            if is_object { Scope::new(api.clone(), actor.clone(), position).enclose(value) } else { value.into() }
        }))
    })
}

fn positions(api: Api, after: Position) -> Updates {
    let next = |(api, after): (Api, Position)| async move {
        let position = api.views.pass(after).await;
        Some((Ok((position, position.into())), (api, position)))
    };
    stream::unfold((api, after), next).boxed()
}

fn records(api: Api, filter: RecordFilter, after: Position) -> Updates {
    // An end that has passed already is noticed without another record.
    let (start, filter) = (filter.to.map_or(after, |to| after.min(to.saturating_sub(1))), filter.after(after));
    follow(api, start, move |viewpoint, after| {
        let found = viewpoint.records(&filter.after(after), false, BATCH)?;
        let cut_at = found.records.get(BATCH - 1).map(|last| last.position).filter(|last| *last < found.position);
        let values = found.records.iter().map(to_value).collect();
        Ok(Look { seen: cut_at.unwrap_or(found.position), values, is_last: found.is_closed && cut_at.is_none() })
    })
}

fn job(api: Api, name: String, head: Position) -> Updates {
    let (filter, start) = (RecordFilter { job: Some(name.clone()), ..RecordFilter::default() }, head.saturating_sub(1));
    follow(api, start, move |viewpoint, after| {
        let found = viewpoint.records(&filter.after(after), true, 1)?;
        let is_due = after == start || !found.records.is_empty();
        let values = if is_due { vec![resolvers::row(viewpoint, kind::JOB, &name)?] } else { Vec::new() };
        Ok(Look { seen: found.position, values, is_last: false })
    })
}

/// Calls `read` whenever the views are past what it has seen.
fn follow(
    api: Api,
    after: Position,
    read: impl Fn(&Viewpoint, Position) -> Result<Look, Problem> + Send + Sync + 'static,
) -> Updates {
    let read = Arc::new(read);
    let batches = stream::try_unfold(Some(after), move |after| {
        let (api, read) = (api.clone(), read.clone());
        async move {
            let Some(after) = after else { return Ok(None) };
            let reached = api.views.pass(after).await;
            let Look { seen, values, is_last } =
                match api.work(move |api| read(&api.views.present(reached), after)).await {
                    Err(problem) if problem.status == StatusCode::SERVICE_UNAVAILABLE => {
                        tokio::time::sleep(RETRY).await;
                        Look { seen: after, ..Look::default() }
                    }
                    outcome => outcome?,
                };
            let updates = stream::iter(values).map(move |value| Ok((seen, value)));
            Ok::<_, Problem>(Some((updates, (!is_last).then_some(seen))))
        }
    });
    batches.try_flatten().boxed()
}
