//! Makes the response to a read: the pillar, a 304 or a problem.
//!
//! The ETag is a hash of the encoded body. That hash is kept with the cached pillar, so a 304 for a whole pillar
//! encodes nothing.

use std::sync::OnceLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::{PillarRead, look_up};
use crate::auth::Secrets;
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::Problem;
use crate::http::refusal::problem_for_refusal;
use crate::service::ReadResult;
use crate::value::{Fingerprint, Text};

const PILLAR_REVISION: HeaderName = HeaderName::from_static("pillar-revision");
const PILLAR_UNVERIFIED: HeaderName = HeaderName::from_static("pillar-unverified");
const PILLAR_VOLATILE: HeaderName = HeaderName::from_static("pillar-volatile");

pub(super) struct Answer {
    pub response: Response,
    /// `None` for a problem.
    pub etag: Option<Fingerprint>,
}

impl Answer {
    /// The current ETag, if the request has sent it.
    pub fn confirmed(&self) -> Option<Fingerprint> {
        self.etag.filter(|_| self.response.status() == StatusCode::NOT_MODIFIED)
    }
}

impl PillarRead {
    pub(super) async fn respond(&self, auth: &AuthContext, result: &ReadResult) -> Answer {
        let secrets = &auth.credentials.secrets;
        let mut answer = self.body_or_304(result, secrets).await.unwrap_or_else(|problem| {
            let problem =
                problem.with_commit(self.commit_at_fault(result)).with_source(result.unavailable_source());
            Answer { response: problem.redact_for(&auth.caller).into_response(), etag: None }
        });
        let headers = answer.response.headers_mut();
        headers.insert(PILLAR_REVISION, header_value(&secrets.keyed_hash(result.revision()).hex()));
        if let Some(age) = result.unverified_for {
            headers.insert(PILLAR_UNVERIFIED, age.as_secs().into());
        }
        if result.is_volatile() {
            headers.insert(PILLAR_VOLATILE, HeaderValue::from_static("true"));
        }
        answer
    }

    /// The commit of the file that made the compile fail, if that file is in git.
    fn commit_at_fault(&self, result: &ReadResult) -> Option<Text> {
        let cause = result.pillar.as_ref().ok()?.failure()?;
        self.app.service.commit_of(cause, &self.request, &result.snapshot)
    }

    async fn body_or_304(&self, result: &ReadResult, secrets: &Secrets) -> Result<Answer, Problem> {
        let Self { app, request, query, headers, format, .. } = self;
        let refused = |refusal| problem_for_refusal(refusal, &request.id, headers, app.access());
        let pillar = result.pillar.as_ref().map_err(refused)?;
        let data = pillar.data.as_ref().map_err(refused)?;
        // Only the hash of the whole pillar is cached. That of one key's value is computed for each request.
        let (value, cached_hash) = match &query.key {
            None => (data, &pillar.etags[*format as usize]),
            Some(key) => (look_up(data, key, query.delimiter.as_deref())?, &OnceLock::new()),
        };
        // With the hash known, a 304 needs no encoding.
        let (hash, encoded) = match cached_hash.get() {
            Some(hash) => (hash, None),
            None => {
                let encoded = app.large_bodies.encode(&request.id, value, *format).await?;
                (cached_hash.get_or_init(|| Fingerprint::of_bytes(&encoded)), Some(encoded))
            }
        };
        let etag = secrets.keyed_hash(*hash);
        let mut quoted = [b'"'; 34];
        quoted[1..33].copy_from_slice(&etag.hex());
        // An entity tag cannot contain a quote, so searching the list for ours, with its quotes, is the weak comparison
        // of RFC 9110.
        let has_etag = |tags: &HeaderValue| tags.as_bytes().windows(quoted.len()).any(|tag| tag == quoted);
        let is_current = headers.get_all(IF_NONE_MATCH).iter().any(|tags| tags == "*" || has_etag(tags));
        let mut response = match encoded {
            _ if is_current => StatusCode::NOT_MODIFIED.into_response(),
            Some(encoded) => ([(CONTENT_TYPE, format.media_type())], encoded).into_response(),
            None => {
                let encoded = app.large_bodies.encode(&request.id, value, *format).await?;
                ([(CONTENT_TYPE, format.media_type())], encoded).into_response()
            }
        };
        let headers = response.headers_mut();
        headers.insert(ETAG, header_value(&quoted));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
        headers.insert(VARY, HeaderValue::from_static("Accept, Grains-Digest"));
        Ok(Answer { response, etag: Some(etag) })
    }
}

fn header_value(hex: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(hex).expect("a header may hold hex digits and quotes")
}
