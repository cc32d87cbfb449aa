//! The one error type of all handlers, which is sent as an RFC 9457 problem document.
//!
//! Clients tell problems apart by their [`Code`], which also decides the HTTP status. The `detail` is for people, and
//! says what is wrong and what to do. A problem is built with everything that an operator may see, so a handler that
//! other callers can reach passes it through [`Problem::redact_for`].

use std::sync::LazyLock;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use crate::auth::Caller;
use crate::inspect::Place;
use crate::inspect::explain::Missing;
use crate::log_throttle::LogThrottle;
use crate::scheduler::JobError;
use crate::value::{Diagnostic, ErrorKind};

/// An RFC 9457 problem.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: tell problems apart by `code`.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    code: Code,
    /// What is wrong, and what to do.
    detail: String,
    #[serde(flatten)]
    extensions: Box<Extensions>,
    /// Whether every caller may see the detail, because it says nothing about any pillar.
    #[serde(skip)]
    is_public: bool,
    /// The kind of source that is unavailable, such as `Vault`, which every caller may know.
    #[serde(skip)]
    source: Option<&'static str>,
}

#[derive(Default, Serialize, ToSchema)]
struct Extensions {
    /// The file at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    /// The commit that the file is served from, if it is in git.
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    /// The grains to report. `*` means that a template reads them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    grains: Option<Vec<String>>,
    /// From `explain`, for a missing key: one that the pillar has.
    #[serde(skip_serializing_if = "Option::is_none")]
    nearest: Option<String>,
    /// Likewise: the environments in which the minion has the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    environments: Option<Vec<String>>,
    /// Likewise: files that would set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Vec<Place>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    BadRequest,
    Unauthenticated,
    Forbidden,
    NoSuchRoute,
    NoSuchKey,
    NoSuchEnvironment,
    MethodNotAllowed,
    GrainsRequired,
    SaltVersionMismatch,
    TooLarge,
    CompileFailed,
    SchemaViolation,
    GrainsIncomplete,
    InternalError,
    SourceUnavailable,
}

impl Code {
    fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NoSuchRoute | Self::NoSuchKey | Self::NoSuchEnvironment => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::GrainsRequired => StatusCode::CONFLICT,
            Self::SaltVersionMismatch => StatusCode::PRECONDITION_FAILED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            // Not 5xx: one minion's broken file must not make a load balancer eject every replica.
            Self::CompileFailed | Self::SchemaViolation | Self::GrainsIncomplete => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Self::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
            Self::SourceUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl Problem {
    pub fn new(code: Code, detail: impl ToString) -> Self {
        let status = code.status();
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            code,
            detail: detail.to_string(),
            extensions: Box::default(),
            is_public: false,
            source: None,
        }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(Code::BadRequest, detail)
    }

    /// A problem that has the file and line of `cause` as fields of their own.
    pub fn from_diagnostic(code: Code, cause: &Diagnostic) -> Self {
        let extensions = Extensions {
            file: cause.file.as_ref().map(ToString::to_string),
            line: cause.line,
            ..Extensions::default()
        };
        Self { extensions: extensions.into(), ..Self::new(code, cause) }
    }

    /// The problem for the error that has ended a compile.
    pub fn from_compile_error(cause: &Diagnostic) -> Self {
        let is_violation = cause.kind == ErrorKind::SchemaViolation;
        Self::from_diagnostic(if is_violation { Code::SchemaViolation } else { Code::CompileFailed }, cause)
    }

    pub fn with_source(self, source: Option<&'static str>) -> Self {
        Self { source, ..self }
    }

    /// Removes the file, the line and the cause unless the caller is an operator, because they can reveal something
    /// about other minions.
    pub fn redact_for(self, caller: &Caller) -> Self {
        match self.code {
            _ if caller.is_operator() || self.is_public => self,
            Code::CompileFailed => Self::new(
                self.code,
                "the pillar does not compile; for the file, the line and the cause, run `pillard compile` on \
                 pillard's host, or ask with an operator's token",
            ),
            Code::SchemaViolation => Self::new(
                self.code,
                "the pillar breaks a schema; for the key, the rule and the line that set the value, run \
                 `pillard compile` on pillard's host, or ask with an operator's token",
            ),
            Code::SourceUnavailable => Self::new(
                self.code,
                format!(
                    "{} is unavailable; try again, or ask with an operator's token for the cause",
                    self.source.unwrap_or("a source of the pillar")
                ),
            ),
            _ => self,
        }
    }

    /// The problem for a request that the server was too busy to attempt, or that ran into a bug.
    pub fn not_attempted(cause: &Diagnostic) -> Self {
        static LOG_THROTTLE: LazyLock<LogThrottle> =
            LazyLock::new(|| LogThrottle::once_every(Duration::from_secs(60)));
        if LOG_THROTTLE.allows(cause) {
            tracing::warn!(cause = cause.to_string(), "a request is refused");
        }
        let code =
            if cause.kind == ErrorKind::Internal { Code::InternalError } else { Code::SourceUnavailable };
        Self { is_public: true, ..Self::new(code, cause) }
    }

    pub fn with_commit(mut self, commit: Option<impl ToString>) -> Self {
        self.extensions.commit = commit.map(|commit| commit.to_string());
        self
    }

    pub fn with_suggestions(mut self, Missing { nearest, environments, files }: Missing) -> Self {
        *self.extensions = Extensions {
            nearest,
            environments: Some(environments),
            files: Some(files),
            ..Extensions::default()
        };
        self
    }

    pub fn with_grains(mut self, grains: impl IntoIterator<Item = impl ToString>) -> Self {
        self.extensions.grains = Some(grains.into_iter().map(|name| name.to_string()).collect());
        self
    }
}

impl From<JobError> for Problem {
    fn from(error: JobError) -> Self {
        Self::not_attempted(&error.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let headers = [(CONTENT_TYPE, "application/problem+json"), (CACHE_CONTROL, "no-store")];
        let retry = (self.code == Code::SourceUnavailable).then_some([(RETRY_AFTER, "1")]);
        let challenge =
            (self.code == Code::Unauthenticated).then_some([(WWW_AUTHENTICATE, r#"Bearer realm="pillard""#)]);
        // The code is also an extension of the response, so that the metrics can count it without parsing the body.
        (self.code.status(), headers, retry, challenge, Extension(self.code), Json(self)).into_response()
    }
}
