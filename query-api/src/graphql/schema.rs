//! Builds the executable schema from `schema.graphql`.

use std::{collections::HashMap, sync::LazyLock};

use async_graphql::{
    Positioned,
    dynamic::{Field, FieldFuture, InputValue, Object, Scalar, Schema, Subscription, SubscriptionField, TypeRef},
    parser::{
        self,
        types::{
            BaseType, FieldDefinition, InputValueDefinition, Type, TypeDefinition, TypeKind, TypeSystemDefinition,
        },
    },
};

use super::{resolvers, scope, subscriptions};

const SOURCE: &str = include_str!("../../schema.graphql");
const SUBSCRIPTION: &str = "Subscription";

static TYPES: LazyLock<HashMap<String, TypeDefinition>> = LazyLock::new(|| {
    let document = parser::parse_schema(SOURCE).expect("the committed schema parses");
    let types = document.definitions.into_iter().filter_map(|definition| match definition {
        TypeSystemDefinition::Type(definition) => Some((definition.node.name.node.to_string(), definition.node)),
        _ => None,
    });
    types.collect()
});

/// It is built at the first query, so that a server which gets none does not hold it.
pub(super) fn schema() -> &'static Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(build);
    &SCHEMA
}

/// The name of the field's type, without lists around it.
pub(super) fn type_of_field(parent: &str, name: &str) -> Option<&'static str> {
    let field = fields_of(parent).find(|field| field.name.node == name)?;
    Some(base_name(&field.ty.node))
}

pub(super) fn fields_of(name: &str) -> impl Iterator<Item = &'static FieldDefinition> + use<> {
    let fields = match TYPES.get(name).map(|definition| &definition.kind) {
        Some(TypeKind::Object(object)) => object.fields.as_slice(),
        _ => &[],
    };
    fields.iter().map(|field| &field.node)
}

fn build() -> Schema {
    let mut builder = Schema::build("Query", None, Some(SUBSCRIPTION));
    for (name, definition) in &*TYPES {
        let description = text(&definition.description);
        builder = match definition.kind {
            TypeKind::Scalar => builder.register(Scalar::new(name).description(description)),
            _ if name == SUBSCRIPTION => builder
                .register(fields_of(name).map(subscription_field).fold(Subscription::new(name), Subscription::field)),
            _ => {
                let object = Object::new(name).description(description);
                builder.register(fields_of(name).map(|field| object_field(name, field)).fold(object, Object::field))
            }
        };
    }
    builder.finish().expect("the committed schema is sound")
}

fn object_field(parent: &str, definition: &'static FieldDefinition) -> Field {
    let name = definition.name.node.as_str();
    let key = snake_case(name);
    let (resolver, is_object) = (resolvers::find(parent, name), holds_objects(definition));
    let field = Field::new(name, type_ref(&definition.ty.node), move |context| {
        match scope::resolve(&context, &key, resolver, is_object) {
            Ok(value) => FieldFuture::Value(value),
            Err(problem) => FieldFuture::Future(Box::pin(std::future::ready(Err(problem.into())))),
        }
    });
    definition.arguments.iter().map(argument).fold(field.description(text(&definition.description)), Field::argument)
}

fn subscription_field(definition: &'static FieldDefinition) -> SubscriptionField {
    let name = definition.name.node.as_str();
    let field = SubscriptionField::new(name, type_ref(&definition.ty.node), subscriptions::subscribe);
    let field = field.description(text(&definition.description));
    definition.arguments.iter().map(argument).fold(field, SubscriptionField::argument)
}

fn argument(definition: &Positioned<InputValueDefinition>) -> InputValue {
    InputValue::new(definition.node.name.node.as_str(), type_ref(&definition.node.ty.node))
}

fn holds_objects(field: &FieldDefinition) -> bool {
    fields_of(base_name(&field.ty.node)).next().is_some()
}

fn type_ref(written: &Type) -> TypeRef {
    let base = match &written.base {
        BaseType::Named(name) => TypeRef::named(name.as_str()),
        BaseType::List(item) => TypeRef::List(Box::new(type_ref(item))),
    };
    if written.nullable { base } else { TypeRef::NonNull(Box::new(base)) }
}

fn base_name(written: &Type) -> &str {
    match &written.base {
        BaseType::Named(name) => name,
        BaseType::List(item) => base_name(item),
    }
}

fn text(description: &Option<Positioned<String>>) -> &str {
    description.as_ref().map_or("", |description| &description.node)
}

pub(super) fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        snake.extend(letter.is_ascii_uppercase().then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
