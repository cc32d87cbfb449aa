//! `mine.get` and `cache.grains`, from a master's cache on this host and from what masters send.

mod answers;
mod following;
mod received;

use serde_json::{Value, json};

use crate::support::{Cache, Site};

/// `web1` reads the addresses of `db*`, and `db1` its own.
const READS_ADDRESSES: &str = "mine: {{ salt['saltutil.runner']('mine.get', tgt='db*' if grains.id == 'web1' else 'web*', fun='ip') | json }}";

fn site(cache: Cache, sls: &str, options: &str, own_keys: &str) -> Site {
    let release = if cache == Cache::Of3008 { 3008 } else { 3006 };
    Site::with_sls(sls).with_master(
        "{web1: {}, db1: {}}",
        options,
        &format!("salt_version: {release}, {own_keys}"),
    )
}

fn with_acl(data: Value, target: &str, kind: &str) -> Value {
    json!({"__data__": data, "__saltmine_acl__": 1, "allow_tgt": target, "allow_tgt_type": kind})
}
