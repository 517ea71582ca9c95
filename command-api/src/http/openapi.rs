//! `GET /v1/openapi.json`, made from the very types that bodies are parsed into.

use berth_domain::Role;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        ComponentsBuilder, ContentBuilder, HttpMethod, InfoBuilder, OpenApi, OpenApiBuilder, PathItem, PathsBuilder,
        Ref, RefOr, Required, ResponseBuilder, Schema, SecurityRequirement,
        path::{OperationBuilder, ParameterBuilder, ParameterIn},
        request_body::RequestBodyBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use crate::commands;

const JSON: &str = "application/json";
const JSON_LINES: &str = "application/jsonl";
const TEXT: &str = "text/plain";

/// Each with its method, path, least role, the type of its answer and its summary.
const OTHER_ROUTES: &[(HttpMethod, &str, Option<Role>, &str, &str)] = &[
    (HttpMethod::Get, "/healthz", None, TEXT, "Answers while the process lives"),
    (HttpMethod::Get, "/readyz", None, TEXT, "Answers 200 while commands and queries can be served, else 503"),
    (HttpMethod::Get, "/metrics", Some(Role::Read), TEXT, "Metrics for Prometheus"),
    (HttpMethod::Post, "/graphql", Some(Role::Read), JSON, "Queries; a GET opens a WebSocket for subscriptions"),
    (HttpMethod::Get, "/v1/status", Some(Role::Read), JSON, "What `berth status --json` prints"),
    (HttpMethod::Get, "/v1/services", Some(Role::Read), JSON, "The catalogue, as Nomad gives it"),
    (
        HttpMethod::Get,
        "/v1/service/{name}",
        Some(Role::Read),
        JSON,
        "A service's healthy instances, as Nomad gives them",
    ),
    (HttpMethod::Get, "/v1/event/stream", Some(Role::Read), JSON, "Tells, as Nomad does, that services have changed"),
    (HttpMethod::Get, "/v1/output/{allocation}/{task}", Some(Role::Read), TEXT, "Streams a task's output"),
    (HttpMethod::Post, "/v1/exec/{allocation}/{task}", Some(Role::Operate), JSON_LINES, "Runs a command in a task"),
    (HttpMethod::Get, "/v1/variables/{name}", Some(Role::Operate), JSON, "A variable's items, unsealed"),
    (HttpMethod::Get, "/v1/export", Some(Role::Admin), JSON_LINES, "The whole log"),
    (HttpMethod::Post, "/v1/replay", Some(Role::Admin), JSON_LINES, "Rebuilds the views, and streams the progress"),
];

/// A command was carried out and is durable.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
struct Accepted {
    /// Send it as `Berth-Min-Position` for a query to see the command.
    position: u64,
    #[schema(value_type = Object)]
    result: (),
}

/// A refusal (4xx), or overload or an outage (429 or 503, with `Retry-After`).
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
struct Problem {
    title: String,
    status: u16,
    /// Stable, for programs.
    code: String,
    /// Names the real state.
    detail: String,
}

pub(super) fn document() -> OpenApi {
    let mut paths = PathsBuilder::new();
    for route in commands::routes() {
        let key = ParameterBuilder::new().name("Idempotency-Key").parameter_in(ParameterIn::Header);
        let key = key.description(Some("A command that is sent again with the same key acts once"));
        let operation = operation(route.summary, Some(route.role), JSON, Some(Ref::from_schema_name("Accepted")))
            .operation_id(Some(route.name))
            .tag("commands")
            .parameter(key.required(Required::False).schema(Some(String::schema())));
        let item = PathItem::new(HttpMethod::Post, with_body(operation, (route.schema)()));
        paths = paths.path(format!("/v1/commands/{}", route.name), item);
    }
    let plan = operation("What RunJob would change and place", Some(Role::Operate), JSON, None);
    paths = paths.path("/v1/plan", PathItem::new(HttpMethod::Post, with_body(plan, commands::RunJob::schema())));
    for (method, path, role, answer, summary) in OTHER_ROUTES {
        let mut operation = operation(summary, *role, answer, None);
        for name in path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
            operation = operation.parameter(parameter.required(Required::True).schema(Some(String::schema())));
        }
        paths = paths.path(*path, PathItem::new(method.clone(), operation));
    }
    let components = ComponentsBuilder::new()
        .schema_from::<Accepted>()
        .schema_from::<Problem>()
        .security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let info = InfoBuilder::new().title("berth").version(env!("CARGO_PKG_VERSION"));
    OpenApiBuilder::new().info(info).paths(paths).components(Some(components.build())).build()
}

fn operation(summary: &str, role: Option<Role>, answer: &str, schema: Option<Ref>) -> OperationBuilder {
    let response = |description: &str, kind: &str, schema: Option<Ref>| {
        ResponseBuilder::new().description(description).content(kind, ContentBuilder::new().schema(schema).build())
    };
    OperationBuilder::new()
        .summary(Some(summary))
        .description(role.map(|role| format!("Needs a token with the role `{role}`.")))
        .securities(role.map(|_| [SecurityRequirement::new("token", Vec::<String>::new())]))
        .response("200", response("Done", answer, schema))
        .response("default", response("Not done", "application/problem+json", Some(Ref::from_schema_name("Problem"))))
}

fn with_body(operation: OperationBuilder, schema: RefOr<Schema>) -> OperationBuilder {
    let body = RequestBodyBuilder::new().content(JSON, ContentBuilder::new().schema(Some(schema)).build());
    operation.request_body(Some(body.required(Some(Required::True)).build()))
}
