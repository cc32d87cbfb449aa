//! The webhooks, by which a forge or a CI job announces a push: `POST /hooks/gitlab`, `/hooks/github`,
//! `/hooks/gitea`, `/hooks/bitbucket` and `/hooks/plain`.
//!
//! All five take the same steps. The body is read, the sender's token or signature is checked against
//! `webhook_secret`, and the payload is parsed into the repository's URLs and the pushed refs. The service then marks
//! the matching remotes as behind. The response does not wait for the fetch, but each later read that needs those
//! refs does.
//!
//! These routes have no guard, because a signature can only be checked once the whole body is there. So they have
//! their own budget of memory and their own threads.

mod authentication;
pub mod bitbucket;
pub mod payload;
mod plain;

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use self::authentication::Forge;
use self::payload::Payload;
use self::plain::PlainHook;
use crate::http::app::App;
use crate::http::problem::{Code, Problem};
use crate::service::Service;

/// Forges send up to 25 MB.
const MAX_PAYLOAD_BYTES: usize = 32 << 20;

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    /// The URLs of the configured remotes that are this repository.
    matched: Vec<String>,
    /// The branches and tags that reads now wait for. `*` is all of them.
    refs: Vec<String>,
    detail: String,
}

type HookResult = Result<(StatusCode, Json<Receipt>), Problem>;

/// Declares a hook's route. All take a forge's JSON, unless they describe their body and their 400 themselves.
macro_rules! hook_route {
    ($(#[$doc:meta])* $name:ident, $path:literal, $forge:expr) => {
        hook_route! {
            $(#[$doc])* $name, $path, $forge,
            body(content = Object, content_type = "application/json", description = "The forge's payload, of at most 32 MiB."),
            bad_request = "`bad-request`"
        }
    };
    ($(#[$doc:meta])* $name:ident, $path:literal, $forge:expr, body($($body:tt)*), bad_request = $bad_request:literal) => {
        $(#[$doc])*
        #[utoipa::path(post, path = $path, tag = "hooks",
            request_body($($body)*),
            responses(
                (status = 202, description = "The matching remotes are marked as behind.", body = Receipt),
                (status = 400, description = $bad_request, body = Problem, content_type = "application/problem+json"),
                (status = 401, description = "`unauthenticated`", body = Problem, content_type = "application/problem+json"),
                (status = 403, description = "`forbidden`: there is no `webhook_secret`", body = Problem, content_type = "application/problem+json"),
                (status = 413, description = "`too-large`", body = Problem, content_type = "application/problem+json"),
                (status = 503, description = "`source-unavailable`: the push cannot be stored, or shared with the other replicas", body = Problem, content_type = "application/problem+json"),
            ),
        )]
        pub async fn $name(State(app): State<Arc<App>>, request: Request) -> HookResult {
            receive(&app, $forge, request).await
        }
    };
}

hook_route! {
    /// Receive a GitLab webhook or system hook
    ///
    /// Proved by `X-Gitlab-Token`, or by `webhook-signature` with a signing token.
    post_gitlab_hook, "/hooks/gitlab", Forge::GitLab
}
hook_route! {
    /// Receive a GitHub webhook
    ///
    /// Proved by `X-Hub-Signature-256`.
    post_github_hook, "/hooks/github", Forge::GitHub
}
hook_route! {
    /// Receive a Gitea or Forgejo webhook
    ///
    /// Proved by `X-Gitea-Signature` or `X-Forgejo-Signature`.
    post_gitea_hook, "/hooks/gitea", Forge::Gitea
}
hook_route! {
    /// Receive a Bitbucket Cloud or Data Center webhook
    ///
    /// Proved by `X-Hub-Signature`.
    post_bitbucket_hook, "/hooks/bitbucket", Forge::Bitbucket
}
hook_route! {
    /// Receive a webhook for a push from any program
    ///
    /// Proved by `Authorization: Bearer` and the webhook secret. The fields may also be in the query.
    post_plain_hook, "/hooks/plain", Forge::Plain,
    body(content = Option<PlainHook>, content_type = "application/x-www-form-urlencoded"),
    bad_request = "`bad-request`: a field is wrong, or no remote matches"
}

async fn receive(app: &App, forge: Forge, request: Request) -> HookResult {
    let if_too_large =
        format!("a payload has at most {} MiB; polling will find this push", MAX_PAYLOAD_BYTES >> 20);
    let headers = request.headers().clone();
    let query = request.uri().query().unwrap_or_default().to_owned();
    let upload = app.hook_uploads.read(request, MAX_PAYLOAD_BYTES, &if_too_large).await?;
    let service = app.service.clone();
    app.hook_queue.run(move || announce(&service, forge, &headers, &query, &upload)).await?
}

/// Authenticates and parses a hook, and passes its pushes to the service. This blocks, and so runs on the hooks'
/// threads.
fn announce(service: &Service, forge: Forge, headers: &HeaderMap, query: &str, body: &[u8]) -> HookResult {
    let secrets = service.config().webhook_secrets().unwrap_or_else(|error| {
        tracing::warn!(problem = error.to_string(), "a webhook is refused");
        Vec::new()
    });
    if secrets.is_empty() {
        return Err(Problem::new(
            Code::Forbidden,
            "webhooks are off; set `webhook_secret` under `pillard:`, and restart",
        ));
    }
    let json = payload::json_in(body);
    if !secrets.iter().any(|secret| forge.authenticates(secret, headers, body, &json)) {
        return Err(Problem::new(
            Code::Unauthenticated,
            "the webhook does not prove that it knows the secret; give it the value of `webhook_secret`",
        ));
    }
    let not_json =
        || Problem::bad_request("the body is not a forge's JSON; set the webhook's content type to JSON");
    let payload = match forge {
        Forge::Plain => PlainHook::parse(query, body)
            .and_then(|hook| hook.into_payload(service.webhooks.remote_urls()))
            .map_err(Problem::bad_request)?,
        Forge::Bitbucket => bitbucket::parse(body, &service.webhooks.remote_urls()).ok_or_else(not_json)?,
        Forge::GitLab | Forge::GitHub | Forge::Gitea => {
            Payload::parse(&json, headers).ok_or_else(not_json)?
        }
    };
    let matched = service
        .webhooks
        .announce(&payload.urls, &payload.pushes)
        .map_err(|error| Problem::new(Code::SourceUnavailable, error))?;
    let detail = match payload.urls.first() {
        None => "this event names no repository, so nothing is fetched".into(),
        Some(url) if matched.is_empty() => {
            format!("NO REMOTE MATCHES {url}; its host and path must be those of a remote in `ext_pillar`")
        }
        Some(_) if payload.pushes.is_empty() => "this event is not a push, so nothing is fetched".into(),
        Some(_) => "every read from now on has this push".into(),
    };
    let awaited = if matched.is_empty() { Vec::new() } else { payload.pushes };
    let names =
        awaited.into_iter().map(|push| if push.full_name.is_empty() { "*".into() } else { push.full_name });
    let refs = names.unique().collect();
    Ok((StatusCode::ACCEPTED, Json(Receipt { matched, refs, detail })))
}
