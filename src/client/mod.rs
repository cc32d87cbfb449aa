//! The HTTP client behind `pillard get` and `pillard agent`. `operator` is the one behind `rollout` and `query`.
//!
//! A read is a conditional `GET` with the ETag of the last answer, and may ask the server to wait for a change. If
//! the client has grains, each `GET` carries their digest. The grains themselves are sent only when they differ from
//! those of the last read, or when the server answers that it does not know the digest.
//!
//! The client may have several servers. It stays with one until that fails, and then tries the next. A refusal, such
//! as of a bad token, is not tried elsewhere, since every server would answer the same.

pub mod agent;
mod backoff;
mod cache;
mod identity;
mod operator;
mod server;
mod wait;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use reqwest::header::{ETAG, IF_NONE_MATCH};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::cache::Cache;
pub use self::identity::Identity;
pub use self::operator::OperatorClient;
pub use self::server::{Address, Server};
use crate::sources::read_grains;
use crate::value::json::Style;
use crate::value::{Fingerprint, MinionId, Value, json};

/// If a connection ends within this time of sending a request, it is taken to have been closed already.
const ROUND_TRIP: Duration = Duration::from_secs(1);

pub struct Client {
    /// The first is the one in use. The list is rotated when that fails.
    pub servers: Vec<Server>,
    pub identity: Identity,
    pub id: MinionId,
    pub query: Query,
    pub grains_file: Option<PathBuf>,
    /// The grains of the last successful read. Grains that differ are reported before the next read even if the
    /// server knows them, to make them the minion's latest.
    pub reported: Option<String>,
    /// The timeout of each request, on top of the time that the server is asked to wait.
    pub timeout: Duration,
}

#[derive(Serialize)]
pub struct Query {
    pub key: Option<String>,
    pub delimiter: Option<String>,
    pub pillarenv: Option<String>,
    pub saltenv: Option<String>,
}

/// A pillar as a server has sent it, with its ETag.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServedPillar {
    pub etag: String,
    /// JSON, as it was served.
    pub body: String,
}

pub struct Answer {
    pub copy: ServedPillar,
    /// False if the server answered 304, so that this is the pillar which the caller already had.
    pub is_new: bool,
    /// How many seconds ago a git remote that cannot be reached was last fetched.
    pub unverified_for: Option<String>,
}

/// The warning for an answer with the header `Pillar-Unverified`, whose value is `seconds`.
pub fn unverified_warning(seconds: &str) -> String {
    format!(
        "the pillar is unverified and may be old (Pillar-Unverified): \
        the server cannot reach a git remote, and last fetched it {seconds} s ago"
    )
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// This server cannot answer, and another may.
    #[error("{0}")]
    Unavailable(String),
    /// The connection ended without an answer, or a proxy answered in the server's place.
    #[error("{0}")]
    Interrupted(String),
    /// The server has rejected the request itself, so no other server is tried.
    #[error("{0}")]
    Refused(String),
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

/// The token and the grains. They are read again for each read, so their files can be replaced while an agent runs.
struct RequestData {
    token: Option<String>,
    grains: Option<String>,
}

impl Client {
    /// The key under which the answer is cached. It leaves out the server, since an ETag is the same on all of them.
    pub fn cache_key(&self) -> Fingerprint {
        Fingerprint::of_bytes(
            serde_json::json!([self.id.as_text().as_str(), self.query]).to_string().as_bytes(),
        )
    }

    /// Reads the pillar. While that still equals `cached`, the server waits for a change, for `wait` at most.
    pub async fn read(&mut self, cached: Option<&ServedPillar>, wait: Duration) -> Result<Answer, String> {
        let request_data = self.request_data()?;
        let mut causes = Vec::new();
        for _ in 0..self.servers.len() {
            let outcome = self.read_with_wait_limit(&request_data, cached, wait).await;
            let address = &self.servers[0].address;
            match outcome {
                Ok(answer) => {
                    self.reported = request_data.grains;
                    return Ok(answer);
                }
                Err(Failure::Refused(cause)) => return Err(format!("{address}: {cause}")),
                Err(Failure::Unavailable(cause) | Failure::Interrupted(cause)) => {
                    causes.push(format!("{address}: {cause}"))
                }
            }
            self.servers.rotate_left(1);
        }
        Err(causes.join(". "))
    }

    /// Fails if a file that each read needs is unusable.
    pub fn check(&self) -> Result<(), String> {
        self.request_data().map(drop)
    }

    fn request_data(&self) -> Result<RequestData, String> {
        let as_json =
            |path: &PathBuf| json::dump(&Value::Map(read_grains(path, self.id.as_text())?), Style::SERVED);
        let grains = self.grains_file.as_ref().map(as_json).transpose().map_err(|error| error.to_string())?;
        Ok(RequestData { token: self.identity.token()?, grains })
    }

    /// Reads from the server in use, and adapts the wait to a proxy on the way. A proxy's timeout looks like an
    /// outage, but if a read without a wait then succeeds, the wait was only too long.
    async fn read_with_wait_limit(
        &mut self,
        request_data: &RequestData,
        cached: Option<&ServedPillar>,
        wait: Duration,
    ) -> Result<Answer, Failure> {
        let wait = if cached.is_some() { self.servers[0].wait_limit.apply_to(wait) } else { Duration::ZERO };
        match self.read_from_current_server(request_data, cached, wait).await {
            Err(Failure::Interrupted(_)) if !wait.is_zero() => {
                let answer = self.read_from_current_server(request_data, cached, Duration::ZERO).await?;
                let server = &mut self.servers[0];
                let seconds = server.wait_limit.halve(wait).as_secs();
                tracing::info!(server = %server.address, seconds, "a wait was cut short, so the next ones are shorter");
                Ok(answer)
            }
            outcome => outcome,
        }
    }

    async fn read_from_current_server(
        &self,
        request_data: &RequestData,
        cached: Option<&ServedPillar>,
        wait: Duration,
    ) -> Result<Answer, Failure> {
        let get = || {
            let mut request = self.request(Method::GET, "pillar", request_data).query(&self.query);
            if let Some(grains) = &request_data.grains {
                request = request.header("grains-digest", hex::encode(Sha256::digest(grains)));
            }
            if let Some(copy) = cached {
                request = request.header(IF_NONE_MATCH, &copy.etag);
            }
            if !wait.is_zero() {
                request = request.query(&[("wait", wait.as_secs())]).timeout(self.timeout + wait);
            }
            send(request)
        };
        let report_and_get = async |grains: &String| {
            let reported =
                send(self.request(Method::PUT, "grains", request_data).body(grains.clone())).await?;
            if reported.status().is_success() { get().await } else { Ok(reported) }
        };
        let response = match &request_data.grains {
            None => get().await?,
            Some(grains) if request_data.grains != self.reported => report_and_get(grains).await?,
            Some(grains) => match get().await? {
                // The server does not know the digest, as after it has lost its reports.
                response if response.status() == StatusCode::CONFLICT => report_and_get(grains).await?,
                response => response,
            },
        };
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let etag = header(ETAG.as_str());
        let unverified_for = header("pillar-unverified");
        // A proxy's own page may have an ETag too.
        let is_from_pillard = header("pillar-revision").is_some();
        match (response.status(), etag.filter(|_| is_from_pillard), cached) {
            (StatusCode::OK, Some(etag), _) => Ok(Answer {
                copy: ServedPillar { etag, body: response.text().await? },
                is_new: true,
                unverified_for,
            }),
            (StatusCode::NOT_MODIFIED, _, Some(copy)) => {
                Ok(Answer { copy: copy.clone(), is_new: false, unverified_for })
            }
            _ => Err(failure(response).await),
        }
    }

    fn request(&self, method: Method, resource: &str, request_data: &RequestData) -> RequestBuilder {
        let request =
            self.servers[0].request(method, &["minions", self.id.as_text(), resource]).timeout(self.timeout);
        match &request_data.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }
}

/// Sends a request, and repeats it once if the connection was closed at once. Either end may close an idle
/// connection just as a request is sent on it, and all of this client's requests are idempotent.
async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    let second_try = request.try_clone();
    let started = Instant::now();
    match (request.send().await, second_try) {
        (Err(error), Some(request)) if is_closed_connection(&error) && started.elapsed() < ROUND_TRIP => {
            request.send().await
        }
        (outcome, _) => outcome,
    }
}

fn is_closed_connection(error: &reqwest::Error) -> bool {
    error.is_request() && !error.is_connect() && !error.is_timeout()
}

async fn failure(response: Response) -> Failure {
    let status = response.status();
    let body = response.bytes().await.unwrap_or_default();
    match serde_json::from_slice(&body) {
        Ok(Problem { code, detail }) if status.is_client_error() => {
            Failure::Refused(format!("{code}: {detail}"))
        }
        Ok(Problem { code, detail }) => Failure::Unavailable(format!("{code}: {detail}")),
        Err(_) => {
            let cause = format!("the answer, {status}, is not pillard's; check --server and any proxy");
            // Most proxies answer 504 at their time-out, but some say 502 or 408, or have a code of their own.
            if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
                Failure::Interrupted(cause)
            } else {
                Failure::Unavailable(cause)
            }
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let first: &dyn std::error::Error = &error;
        let root =
            std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first).to_string();
        let cause = if error.is_timeout() {
            "no answer came in time; check the network, or raise --timeout".into()
        } else if root.contains("CaUsedAsEndEntity") {
            "its certificate is a CA's; make one with `basicConstraints=CA:FALSE`".into()
        } else if root.contains("certificate") {
            format!("{root}; check the name in --server, and --ca-file")
        } else {
            format!("{root}; check --server, and that pillard runs there")
        };
        if is_closed_connection(&error) { Self::Interrupted(cause) } else { Self::Unavailable(cause) }
    }
}
