//! `GET /ui` serves the web page, and `/` leads there. Its files are built into the binary. They hold no data, so
//! they need no guard. The page's scripts get the data from the operators' routes, with the token that the user enters.

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use super::routes::Routes;

/// This requires Trusted Types and allows no policy for them, so the browser refuses to parse any text as markup. An
/// id or a value therefore cannot inject HTML.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 11] = [
    ("/ui/main.js", SCRIPT, include_str!("main.js")),
    ("/ui/address.js", SCRIPT, include_str!("address.js")),
    ("/ui/api.js", SCRIPT, include_str!("api.js")),
    ("/ui/dom.js", SCRIPT, include_str!("dom.js")),
    ("/ui/minions.js", SCRIPT, include_str!("minions.js")),
    ("/ui/pillar.js", SCRIPT, include_str!("pillar.js")),
    ("/ui/query.js", SCRIPT, include_str!("query.js")),
    ("/ui/rollout.js", SCRIPT, include_str!("rollout.js")),
    ("/ui/status.js", SCRIPT, include_str!("status.js")),
    ("/ui/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/ui/icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

/// Show the web page
#[utoipa::path(get, path = "/ui", tag = "operations",
    responses((status = 200, description = "The page. Its data needs an operator.", body = String, content_type = "text/html")),
)]
pub async fn get_page() -> impl IntoResponse {
    file("text/html; charset=utf-8", include_str!("page.html"))
}

pub fn files() -> Routes {
    let mut routes = Routes::new()
        .route("/", get(Redirect::temporary("ui")))
        .route("/ui/", get(Redirect::permanent("../ui")));
    for (path, media_type, text) in FILES {
        routes = routes.route(path, get(async move || file(media_type, text)));
    }
    routes
}

fn file(media_type: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}
