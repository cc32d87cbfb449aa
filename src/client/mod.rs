//! The client behind `pillard get` and `pillard agent`.

pub mod agent;
mod backoff;
mod cache;
mod identity;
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
pub use self::server::{Address, Server};
use crate::sources::read_grains;
use crate::value::json::Style;
use crate::value::{Fingerprint, MinionId, Value, json};

/// A connection that ends sooner than this after a request was sent had been closed already.
const ROUND_TRIP: Duration = Duration::from_secs(1);

pub struct Client {
    /// The last one that answered is first.
    pub servers: Vec<Server>,
    pub identity: Identity,
    pub id: MinionId,
    pub query: Query,
    pub grains_file: Option<PathBuf>,
    /// The grains of the last good read. Others are reported first, to make them the latest even if they are known.
    pub reported: Option<String>,
    /// For each request, besides the time that it is asked to wait.
    pub timeout: Duration,
}

#[derive(Serialize)]
pub struct Query {
    pub key: Option<String>,
    pub delimiter: Option<String>,
    pub pillarenv: Option<String>,
    pub saltenv: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Copy {
    pub etag: String,
    /// JSON, as it was served.
    pub body: String,
}

pub struct Answer {
    pub copy: Copy,
    pub is_new: bool,
    /// How many seconds ago a git remote that cannot be reached was last fetched.
    pub unverified_for: Option<String>,
}

/// What the clients say of an answer with the header `Pillar-Unverified`, whose value is `seconds`.
pub fn unverified_warning(seconds: &str) -> String {
    format!(
        "the pillar is unverified and may be old (Pillar-Unverified): \
        the server cannot reach a git remote, and last fetched it {seconds} s ago"
    )
}

enum Failure {
    /// Another server may do better.
    Unavailable(String),
    /// The connection ended without an answer, or a proxy answered in the server's place.
    Interrupted(String),
    Refused(String),
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

/// What is read from files anew for each read, so that they can be replaced under an agent.
struct Papers {
    token: Option<String>,
    grains: Option<String>,
}

impl Client {
    /// Tells what is asked for from what other clients ask. An ETag is the same on every server.
    pub fn subject(&self) -> Fingerprint {
        Fingerprint::of_bytes(
            serde_json::json!([self.id.as_text().as_str(), self.query]).to_string().as_bytes(),
        )
    }

    /// The current answer. While that equals the copy `in_hand`, the server holds it back for `wait` at most.
    pub async fn read(&mut self, in_hand: Option<&Copy>, wait: Duration) -> Result<Answer, String> {
        let papers = self.papers()?;
        let mut causes = Vec::new();
        for _ in 0..self.servers.len() {
            let outcome = self.read_through_proxy(&papers, in_hand, wait).await;
            let address = &self.servers[0].address;
            match outcome {
                Ok(answer) => {
                    self.reported = papers.grains;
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
        self.papers().map(drop)
    }

    fn papers(&self) -> Result<Papers, String> {
        let as_json =
            |path: &PathBuf| json::dump(&Value::Map(read_grains(path, self.id.as_text())?), Style::SERVED);
        let grains = self.grains_file.as_ref().map(as_json).transpose().map_err(|error| error.to_string())?;
        Ok(Papers { token: self.identity.token(&self.id)?, grains })
    }

    /// A proxy's time-out looks like an outage. If a read without a wait then succeeds, the wait was too long.
    async fn read_through_proxy(
        &mut self,
        papers: &Papers,
        in_hand: Option<&Copy>,
        wait: Duration,
    ) -> Result<Answer, Failure> {
        let wait = if in_hand.is_some() { self.servers[0].wait_limit.apply_to(wait) } else { Duration::ZERO };
        match self.read_first(papers, in_hand, wait).await {
            Err(Failure::Interrupted(_)) if !wait.is_zero() => {
                let answer = self.read_first(papers, in_hand, Duration::ZERO).await?;
                let server = &mut self.servers[0];
                let seconds = server.wait_limit.halve(wait).as_secs();
                tracing::info!(server = %server.address, seconds, "a wait was cut short, so the next ones are shorter");
                Ok(answer)
            }
            outcome => outcome,
        }
    }

    async fn read_first(
        &self,
        papers: &Papers,
        in_hand: Option<&Copy>,
        wait: Duration,
    ) -> Result<Answer, Failure> {
        let get = || {
            let mut request = self.request(Method::GET, "pillar", papers).query(&self.query);
            if let Some(grains) = &papers.grains {
                request = request.header("grains-digest", hex::encode(Sha256::digest(grains)));
            }
            if let Some(copy) = in_hand {
                request = request.header(IF_NONE_MATCH, &copy.etag);
            }
            if !wait.is_zero() {
                request = request.query(&[("wait", wait.as_secs())]).timeout(self.timeout + wait);
            }
            send(request)
        };
        let report_and_get = async |grains: &String| {
            let reported = send(self.request(Method::PUT, "grains", papers).body(grains.clone())).await?;
            if reported.status().is_success() { get().await } else { Ok(reported) }
        };
        let response = match &papers.grains {
            None => get().await?,
            Some(grains) if papers.grains != self.reported => report_and_get(grains).await?,
            Some(grains) => match get().await? {
                forgotten if forgotten.status() == StatusCode::CONFLICT => report_and_get(grains).await?,
                response => response,
            },
        };
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (etag, unverified_for) = (header(ETAG.as_str()), header("pillar-unverified"));
        // A proxy's own page may have an ETag too.
        let is_from_pillard = header("pillar-revision").is_some();
        match (response.status(), etag.filter(|_| is_from_pillard), in_hand) {
            (StatusCode::OK, Some(etag), _) => {
                Ok(Answer { copy: Copy { etag, body: response.text().await? }, is_new: true, unverified_for })
            }
            (StatusCode::NOT_MODIFIED, _, Some(copy)) => {
                Ok(Answer { copy: copy.clone(), is_new: false, unverified_for })
            }
            _ => Err(failure(response).await),
        }
    }

    fn request(&self, method: Method, part: &str, papers: &Papers) -> RequestBuilder {
        let request =
            self.servers[0].request(method, &["minions", self.id.as_text(), part]).timeout(self.timeout);
        papers.token.iter().fold(request, RequestBuilder::bearer_auth)
    }
}

/// Either end may close an idle connection just as a request is sent on it. Each request is safe to repeat.
async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    let (second_try, started) = (request.try_clone(), Instant::now());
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
    let (status, body) = (response.status(), response.bytes().await.unwrap_or_default());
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
        let cause = match () {
            _ if error.is_timeout() => "no answer came in time; check the network, or raise --timeout".into(),
            _ if root.contains("CaUsedAsEndEntity") => {
                "its certificate is a CA's; make one with `basicConstraints=CA:FALSE`".into()
            }
            _ if root.contains("certificate") => format!("{root}; check the name in --server, and --ca-file"),
            _ => format!("{root}; check --server, and that pillard runs there"),
        };
        if is_closed_connection(&error) { Self::Interrupted(cause) } else { Self::Unavailable(cause) }
    }
}
