//! Makes the HTTP requests of templates, on one pool of connections.

use std::error::Error;
use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use http::{Request, Response};
use reqwest::blocking::Client;
use reqwest::redirect::Policy;

use super::{Source, SourceView};
use crate::compiler::keys::HttpRequest;
use crate::value::Diagnostic;

const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;
const MAX_BODY_BYTES: u64 = 64 << 20;

/// Each client has a thread, so it is made only when a template first needs it.
#[derive(Default)]
pub struct Http {
    verifying: OnceLock<Client>,
    trusting: OnceLock<Client>,
}

impl Source for Http {
    type Key = HttpRequest;
    const NAME: &'static str = "an HTTP request";

    fn answer(
        &self,
        key: &HttpRequest,
        _: &SourceView,
    ) -> Result<Result<Response<Vec<u8>>, String>, Diagnostic> {
        let response = self.client(key.verifies_tls).and_then(|client| exchange(client, &key.request));
        // reqwest's own message quotes the URL, which may hold a token. The innermost one says what went wrong.
        Ok(response.map_err(|error| {
            let causes = std::iter::successors(Some(&*error), |&error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }))
    }
}

impl Http {
    fn client(&self, verifies_tls: bool) -> Result<&Client, Box<dyn Error>> {
        let slot = if verifies_tls { &self.verifying } else { &self.trusting };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let builder = || {
            // Salt takes a proxy from the master's options, and never from the environment.
            Client::builder()
                .no_proxy()
                .referer(false)
                .redirect(Policy::limited(MAX_REDIRECTS))
                .connect_timeout(CONNECT_TIMEOUT)
                .tls_danger_accept_invalid_certs(!verifies_tls)
        };
        // A host without certificates can still use plain HTTP. The client then trusts no server over TLS.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build())?;
        Ok(slot.get_or_init(|| client))
    }
}

fn exchange(client: &Client, request: &Request<Vec<u8>>) -> Result<Response<Vec<u8>>, Box<dyn Error>> {
    let mut builder = client.request(request.method().clone(), request.uri().to_string());
    if !request.body().is_empty() || request.method() != "GET" {
        builder = builder.body(request.body().clone());
    }
    let sent = builder.headers(request.headers().clone()).timeout(TIMEOUT).send();
    let mut received = sent.map_err(reqwest::Error::without_url)?;
    let mut response = Response::new(Vec::new());
    *response.status_mut() = received.status();
    *response.headers_mut() = std::mem::take(received.headers_mut());
    if received.take(MAX_BODY_BYTES + 1).read_to_end(response.body_mut())? as u64 > MAX_BODY_BYTES {
        return Err("the response is larger than 64 MiB".into());
    }
    Ok(response)
}
