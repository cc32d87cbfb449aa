//! Finds the repository and the changed refs in a payload of GitLab, GitHub or Gitea. Their payloads are so alike
//! that one parser reads all three.

use std::borrow::Cow;

use axum::http::HeaderMap;
use serde_json::Value;

use crate::sources::git::Push;

/// The commit id by which git says that a ref does not exist, as after its deletion.
pub(super) const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

pub struct Payload {
    /// The repository's URLs, such as those for HTTPS, for ssh and for its web page.
    pub urls: Vec<String>,
    pub pushes: Vec<Push>,
}

/// Returns the JSON of a hook. That is the field `payload` if the body is a form, and otherwise the body itself.
pub fn json_in(body: &[u8]) -> Cow<'_, [u8]> {
    if body.starts_with(b"payload=")
        && let Some((_, json)) = form_urlencoded::parse(body).next()
    {
        return Cow::Owned(json.into_owned().into_bytes());
    }
    Cow::Borrowed(body)
}

impl Payload {
    pub fn parse(json: &[u8], headers: &HeaderMap) -> Option<Self> {
        const URL_FIELDS: [&str; 6] =
            ["git_http_url", "git_ssh_url", "clone_url", "ssh_url", "web_url", "html_url"];
        let event: Value = serde_json::from_slice(json).ok().filter(Value::is_object)?;
        let urls = ["project", "repository"]
            .iter()
            .flat_map(|part| URL_FIELDS.map(|field| event[part][field].as_str()));
        let is_deletion = ["x-github-event", "x-gitea-event", "x-forgejo-event"]
            .iter()
            .any(|name| headers.get(*name).is_some_and(|kind| kind == "delete"));
        // GitLab's `repository_update` lists the refs of a push in `changes`. Any other event is itself the one
        // change.
        let changes = event["changes"].as_array().map_or(std::slice::from_ref(&event), Vec::as_slice);
        Some(Self {
            urls: urls.flatten().filter(|url| !url.is_empty()).map(without_login).collect(),
            pushes: changes.iter().filter_map(|change| parse_push(change, is_deletion)).collect(),
        })
    }
}

fn parse_push(change: &Value, is_deletion: bool) -> Option<Push> {
    let commit = |field| change[field].as_str().and_then(commit_id);
    // `create` and `delete` events give the short name and its type.
    let full_name = match (change["ref"].as_str()?, change["ref_type"].as_str()) {
        (name, _) if name.starts_with("refs/") => name.to_owned(),
        (name, Some("branch")) => format!("refs/heads/{name}"),
        (name, Some("tag")) => format!("refs/tags/{name}"),
        _ => return None,
    };
    let after = if is_deletion { Some(NO_COMMIT.into()) } else { commit("after") };
    Some(push_to(full_name, commit("before"), after))
}

pub(super) fn push_to(full_name: String, before: Option<String>, after: Option<String>) -> Push {
    // Only branches and tags are mirrored. A read must not wait for the commit of another ref, which would never
    // arrive.
    let is_mirrored = full_name.starts_with("refs/heads/") || full_name.starts_with("refs/tags/");
    Push { full_name, before, after: after.filter(|_| is_mirrored) }
}

pub(super) fn commit_id(text: &str) -> Option<String> {
    (text.len() == 40 && hex::decode(text).is_ok()).then(|| text.to_lowercase())
}

/// Removes the user and the password from a URL, because it may be logged.
pub(super) fn without_login(url: &str) -> String {
    match url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?))) {
        Some((scheme, (login, rest))) if !login.contains('/') => format!("{scheme}://{rest}"),
        _ => url.to_owned(),
    }
}
