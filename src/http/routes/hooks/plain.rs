//! The plain hook is for programs other than forges, such as a CI job. It is a form whose fields are all optional, so
//! that a `curl` without a body is enough.

use utoipa::ToSchema;

use super::payload::{Payload, commit_id, push_to, without_login};
use crate::sources::git::{Push, is_same_repository};

#[derive(Default, ToSchema)]
pub struct PlainHook {
    /// A URL of the repository. Without it, every remote is fetched.
    repository: Option<String>,
    /// The branch that `commit` was pushed to.
    branch: Option<String>,
    /// The full id of the pushed commit. Reads wait for it if the remote is a copy that lags.
    commit: Option<String>,
}

impl PlainHook {
    pub fn parse(query: &str, body: &[u8]) -> Result<Self, &'static str> {
        let mut hook = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(body)) {
            let field = match &*name {
                "repository" => &mut hook.repository,
                "branch" => &mut hook.branch,
                "commit" => &mut hook.commit,
                _ => {
                    return Err(
                        "a field is unknown; send a form with `repository`, `branch` and `commit`, or no body",
                    );
                }
            };
            if field.replace(value.into_owned()).is_some() {
                return Err("a field is given twice; send one webhook for each push");
            }
        }
        Ok(hook)
    }

    /// `remotes` are the URLs of the configured git remotes. Unlike a forge's hook, this one is refused if it matches
    /// none of them, so that the job which sent it fails.
    pub fn into_payload(self, remotes: Vec<String>) -> Result<Payload, &'static str> {
        // The default `Push` stands for any ref. Reads of every branch then wait for the fetch, so that a misspelt
        // branch cannot leave an old pillar in place.
        let mut pushes = vec![Push::default()];
        if let Some(commit) = &self.commit {
            let (Some(_), Some(branch)) = (&self.repository, &self.branch) else {
                return Err("`commit` needs `repository` and `branch`; add them");
            };
            if branch.contains(char::is_control) {
                return Err("`branch` has a control character; give the name of a branch");
            }
            let commit =
                commit_id(commit).ok_or("`commit` is not 40 hexadecimal digits; give the full id")?;
            let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
            pushes.push(push_to(format!("refs/heads/{branch}"), None, Some(commit)));
        }
        let mut urls = remotes;
        if urls.is_empty() {
            return Err(
                "this server has no git remote; add one to `ext_pillar`, or send the webhook to another server",
            );
        }
        if let Some(repository) = self.repository.as_deref().map(without_login) {
            urls.retain(|url| is_same_repository(url, &repository));
        }
        if urls.is_empty() {
            return Err(
                "no remote matches `repository`; its host and path must be those of a remote in `ext_pillar`",
            );
        }
        Ok(Payload { urls, pushes })
    }
}
