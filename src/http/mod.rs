//! The HTTP service. It is the only part of pillard that knows HTTP and OpenAPI.
//!
//! | Module | Its job |
//! |---|---|
//! | `transport` | Sockets, TLS and HTTP/1 on each connection; timeouts, and shutting down |
//! | `middleware` | What happens to every request before its handler: the guard, the metrics and the audit log |
//! | `routes` | One handler for each route. A handler reads the request, calls the service and writes the response |
//! | `ui` | The web page |
//!
//! The files beside these are what several routes share, such as problems, formats and large bodies.

mod accept;
mod app;
mod body;
mod extract;
mod middleware;
mod problem;
mod refusal;
mod routes;
mod spec;
mod transport;
mod ui;
mod upload;

pub use self::app::App;
pub use self::routes::hooks::{bitbucket, payload};
pub use self::spec::openapi;
pub use self::transport::listener::Listener;
pub use self::transport::server::serve;
pub use self::transport::workers::Workers;
