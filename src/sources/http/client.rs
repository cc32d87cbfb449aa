//! Makes the HTTP clients of the sources, and reads their responses.

use std::io::Read;
use std::time::Duration;

use reqwest::Url;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;

use crate::sources::outcomes::root_cause;
use crate::sources::tls::Tls;
use crate::value::{Diagnostic, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;
const MAX_BODY_BYTES: u64 = 64 << 20;

/// A client has a thread and a pool of connections, so keep it.
pub fn new(tls: &Tls) -> Result<Client, Diagnostic> {
    // The environment is pillard's and not the master's, so a proxy that it names is not meant for these requests.
    let builder = Client::builder()
        .no_proxy()
        .referer(false)
        .redirect(Policy::limited(MAX_REDIRECTS))
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("pillard/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls.client_config()?);
    builder.build().map_err(|error| {
        Diagnostic::new(format!("no HTTP client can be made: {}", root_cause(&error)))
            .with_kind(ErrorKind::Overloaded)
    })
}

/// `None` unless the text is an HTTP or HTTPS URL.
pub fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// The whole response, or why there is none. That reason holds no part of the request.
pub fn exchange(request: RequestBuilder) -> Result<http::Response<Vec<u8>>, String> {
    let mut received = request.send().map_err(|error| match error.is_timeout() {
        true => "it did not answer in time".into(),
        false => root_cause(&error.without_url()),
    })?;
    let mut response = http::Response::new(Vec::new());
    *response.status_mut() = received.status();
    *response.headers_mut() = std::mem::take(received.headers_mut());
    let size = received.take(MAX_BODY_BYTES + 1).read_to_end(response.body_mut());
    if size.map_err(|error| root_cause(&error))? as u64 > MAX_BODY_BYTES {
        return Err(format!("the response is larger than {} MiB", MAX_BODY_BYTES >> 20));
    }
    Ok(response)
}
