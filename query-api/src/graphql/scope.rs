//! What a field is resolved in: its object, the moment that is looked at, and what the answer may still take.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_graphql::{
    Value,
    dynamic::{FieldValue, ResolverContext},
};
use berth_domain::{Actor, Position};
use berth_projections::Viewpoint;

use super::{arguments::Arguments, resolvers::Resolver};
use crate::{Api, problem::Problem};

/// What one answer may read and copy, in rough bytes. No look at a query can tell how large its rows are.
const BUDGET: usize = 512 << 20;

#[derive(Clone)]
pub(super) struct Scope {
    pub(super) api: Api,
    pub(super) actor: Actor,
    pub(super) viewpoint: Viewpoint,
    spent: Arc<AtomicUsize>,
}

struct Object {
    scope: Arc<Scope>,
    value: Value,
}

/// A field that has a resolver.
pub(super) struct Call<'a> {
    pub(super) scope: &'a Scope,
    pub(super) parent: &'a Value,
    pub(super) arguments: Arguments<'a>,
    pub(super) context: &'a ResolverContext<'a>,
}

impl Scope {
    pub(super) fn new(api: Api, actor: Actor, least: Position) -> Arc<Self> {
        Arc::new(Self { viewpoint: api.views.present(least), api, actor, spent: Arc::default() })
    }

    /// An object or a list of them, whose fields are resolved in this scope.
    pub(super) fn enclose<'a>(self: &Arc<Self>, value: Value) -> FieldValue<'a> {
        match value {
            Value::List(items) => FieldValue::list(items.into_iter().map(|item| self.enclose(item))),
            Value::Null => FieldValue::NULL,
            value => FieldValue::owned_any(Object { scope: self.clone(), value }),
        }
    }

    fn spend(&self, bytes: usize) -> Result<(), Problem> {
        if self.spent.fetch_add(bytes, Ordering::Relaxed) + bytes > BUDGET {
            return Err(Problem::too_costly(format!("the answer takes more than the limit of {} MiB", BUDGET >> 20)));
        }
        Ok(())
    }
}

impl Call<'_> {
    /// A field of the object that this field belongs to.
    pub(super) fn parent_text(&self, key: &str) -> String {
        match get(self.parent, key) {
            Some(Value::String(text)) => text.clone(),
            _ => String::new(),
        }
    }
}

pub(super) fn resolve<'a>(
    context: &ResolverContext<'a>,
    key: &str,
    resolver: Option<Resolver>,
    is_object: bool,
) -> Result<Option<FieldValue<'a>>, Problem> {
    let (mut scope, parent) = match context.parent_value.downcast_ref::<Object>() {
        Some(object) => (object.scope.clone(), &object.value),
        None => (context.data_unchecked::<Arc<Scope>>().clone(), &Value::Null),
    };
    scope.spend(0)?;
    let value = match resolver {
        Some(resolver) => tokio::task::block_in_place(|| {
            let arguments = Arguments::of(context);
            if let Some(moment) = arguments.moment("at")? {
                scope = Arc::new(Scope { viewpoint: scope.api.look_back(moment)?, ..Scope::clone(&scope) });
            }
            resolver(&Call { scope: &scope, parent, arguments, context })
        })?,
        None if key == "json" => parent.clone(),
        None => get(parent, key).cloned().unwrap_or_default(),
    };
    scope.spend(size(&value))?;
    Ok(match value {
        Value::Null => None,
        value if is_object => Some(scope.enclose(value)),
        value => Some(FieldValue::value(value)),
    })
}

pub(super) fn get<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    match object {
        Value::Object(fields) => fields.get(key),
        _ => None,
    }
}

fn size(value: &Value) -> usize {
    32 + match value {
        Value::String(text) => text.len(),
        Value::List(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.values().map(size).sum(),
        _ => 0,
    }
}
