//! Builds the OpenAPI document from the four groups of routes. The security requirement and the 401 and 403
//! responses of a guarded group are added here, so that no handler can describe them wrongly.

use utoipa::OpenApi as _;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use super::routes::{Routes, master_routes, minion_routes, operator_routes, public_routes};

const SCHEME: &str = "token";

#[derive(utoipa::OpenApi)]
#[openapi(info(
    title = "pillard",
    description = "SaltStack pillar over HTTP, never stale.",
    license(name = "Apache-2.0", identifier = "Apache-2.0")
))]
struct Api;

pub fn openapi() -> OpenApi {
    let mut document = Api::openapi()
        .merge_from(guarded(minion_routes(), "this minion, a master or an operator"))
        .merge_from(guarded(master_routes(), "a master or an operator"))
        .merge_from(guarded(operator_routes(), "an operator"))
        .merge_from(public_routes().into_openapi());
    let scheme = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").description(Some(
        "From `pillard token`, or signed by a minion with its Salt key. Not needed on a server without tokens, which lets in its own user and root.",
    ));
    document
        .components
        .get_or_insert_default()
        .add_security_scheme(SCHEME, SecurityScheme::Http(scheme.build()));
    document
}

/// Documents a group of routes that has a guard. `audience` says in words who may use them.
fn guarded(routes: Routes, audience: &str) -> OpenApi {
    let mut document = routes.into_openapi();
    let refusals =
        [("401", "`unauthenticated`".into()), ("403", format!("`forbidden`: this is for {audience}"))];
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.put, &mut path.post, &mut path.patch, &mut path.delete]
            .into_iter()
            .flatten()
        {
            operation.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
            for (status, description) in &refusals {
                let problem = Content::new(Some(Ref::from_schema_name("Problem")));
                let response = ResponseBuilder::new()
                    .description(description)
                    .content("application/problem+json", problem);
                operation.responses.responses.insert((*status).into(), response.build().into());
            }
        }
    }
    document
}
