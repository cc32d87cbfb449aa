//! Finds the repository and the changed refs in a payload of Bitbucket Cloud or Data Center.
//!
//! The two sign their hooks alike, and their payloads have nothing in common.

use serde_json::Value;

use super::payload::{NO_COMMIT, Payload, commit_id, push_to, without_login};
use crate::sources::git::{Push, repository_name};

/// Returns `None` unless `json` is a JSON object. `remotes` are the URLs of the configured git remotes.
pub fn parse(json: &[u8], remotes: &[String]) -> Option<Payload> {
    let event: Value = serde_json::from_slice(json).ok().filter(Value::is_object)?;
    let is_data_center = event.get("eventKey").is_some();
    Some(if is_data_center { parse_data_center(&event, remotes) } else { parse_cloud(&event) })
}

fn parse_cloud(event: &Value) -> Payload {
    let repository = &event["repository"];
    let page = repository["links"]["html"]["href"].as_str().map(without_login);
    let by_name = repository["full_name"].as_str().map(|name| format!("https://bitbucket.org/{name}"));
    // A change that cannot be understood becomes the default `Push`, which stands for any ref.
    let pushes = items(&event["push"]["changes"]).map(|change| cloud_push(change).unwrap_or_default());
    Payload { urls: page.into_iter().chain(by_name).collect(), pushes: pushes.collect() }
}

/// `old` is null for a new branch or tag, and `new` for a deleted one.
fn cloud_push(change: &Value) -> Option<Push> {
    let (old, new) = (&change["old"], &change["new"]);
    let named = if new.is_null() { old } else { new };
    let full_name = match (named["type"].as_str()?, named["name"].as_str()?) {
        ("branch", name) => format!("refs/heads/{name}"),
        ("tag" | "annotated_tag", name) => format!("refs/tags/{name}"),
        _ => return None,
    };
    let commit = |state: &Value| state["target"]["hash"].as_str().and_then(commit_id);
    let after = if new.is_null() { Some(NO_COMMIT.into()) } else { commit(new) };
    Some(push_to(full_name, commit(old), after))
}

fn parse_data_center(event: &Value, remotes: &[String]) -> Payload {
    let repository = &event["repository"];
    let links = items(&repository["links"]["clone"]).filter_map(|link| link["href"].as_str());
    let mut urls: Vec<_> = links.map(without_login).collect();
    // Older releases send no links, and newer ones only those of the enabled protocols. Every URL of the repository
    // ends in its project and slug, so each remote that ends in those matches too. If it is another repository after
    // all, the extra fetch does no harm.
    if let Some((project, slug)) = repository["project"]["key"].as_str().zip(repository["slug"].as_str()) {
        let path = format!("/{project}/{slug}").to_lowercase();
        urls.extend(remotes.iter().filter(|url| repository_name(url).ends_with(&path)).cloned());
        if urls.is_empty() {
            urls.push(path);
        }
    }
    let changes = items(&event["changes"]);
    let mut pushes: Vec<_> = changes.map(|change| data_center_push(change).unwrap_or_default()).collect();
    // A Bitbucket mirror that has synchronised too many refs lists none of them, so any ref may have changed.
    if event["refLimitExceeded"] == true {
        pushes.push(Push::default());
    }
    Payload { urls, pushes }
}

fn data_center_push(change: &Value) -> Option<Push> {
    let full_name = change["refId"].as_str().or(change["ref"]["id"].as_str())?;
    let commit = |field| change[field].as_str().and_then(commit_id);
    Some(push_to(full_name.into(), commit("fromHash"), commit("toHash")))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
