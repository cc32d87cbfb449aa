//! A real Vault, with `saltext.vault` as the judge.

mod answers;
mod cost;
mod faults;

use serde_json::json;

use crate::support::{Site, Vault};

const INVENTORY: &str = "{web1: {roles: [web, Cache]}, db1: {roles: [db]}}";

/// All minions may read `common`, and each what is under its own id.
fn vault() -> Vault {
    let vault = Vault::start();
    vault.allow("saltstack/minions", &["secret/data/common/*", "secret/metadata/common*", "old/*"]);
    vault.put("common/tls", json!({"key": "marker-tls", "bits": 2048}));
    for id in ["web1", "db1"] {
        vault.allow(&format!("saltstack/{id}"), &[&format!("secret/data/hosts/{id}")]);
        vault.put(&format!("hosts/{id}"), json!({"password": format!("marker-{id}")}));
    }
    vault
}

/// Each pillar has `tls` from a template, and `password` from the external pillar.
fn site(vault_option: &str, own_keys: &str) -> Site {
    let options = format!("{vault_option}\next_pillar: [vault: 'secret/hosts/{{minion}}']");
    Site::with_sls("tls: {{ salt['vault.read_secret']('secret/common/tls', 'key') }}")
        .with_master(INVENTORY, &options, own_keys)
}
