//! The model's Vault, PostgreSQL and mine.

use serde_json::json;

use super::history::Register;
use super::site::halves;
use crate::support::{Cache, Postgres, Site, Vault};

const SLS: &str = "secret: {{ salt['vault.read_secret']('secret/shared') | json }}
policy: {{ salt['vault.read_secret']('secret/guarded', 'value', default=none) == 'secret-of-the-guarded' }}
mine: {{ salt['saltutil.runner']('mine.get', tgt='b', fun='model').b | json }}
";

pub struct Remote {
    pub vault: Vault,
    pub postgres: Postgres,
}

impl Remote {
    /// Starts the servers, and has every minion of the site read them.
    pub fn start(site: &Site) -> Self {
        let remote = Self { vault: Vault::start(), postgres: Postgres::start() };
        remote.vault.put("guarded", json!({"value": "secret-of-the-guarded"}));
        remote.postgres.run("CREATE TABLE model AS SELECT 0 AS first, 0 AS last");
        site.accept_key("b");
        Register::REMOTE.iter().for_each(|register| assert!(remote.write(site, *register, 0)));
        site.write("pillar/remote.sls", SLS);
        site.write("pillar/top.sls", site.read("pillar/top.sls").replace("own,", "own, remote,"));
        let query = "postgres: [[\"SELECT 'row', first, last FROM model\", 1]]";
        let config = site.read("master.yaml").replace("ext_pillar: [", &format!("ext_pillar: [{query}, "));
        let options = [remote.vault.option(""), remote.postgres.option("")].join("\n");
        site.write(
            "master.yaml",
            format!("{config}\n{options}\ncachedir: master/cache\npki_dir: master/pki"),
        );
        remote
    }

    /// Says whether the write was acknowledged.
    pub fn write(&self, site: &Site, register: Register, version: u64) -> bool {
        let post = |path: &str, body| self.vault.try_request("POST", path, body).is_ok();
        match register {
            Register::Secret => post("secret/data/shared", json!({"data": halves(version)})),
            Register::Policy => {
                let allowed = if version.is_multiple_of(2) { "*" } else { "shared" };
                let rule = format!(r#"path "secret/data/{allowed}" {{capabilities = ["read"]}}"#);
                post("sys/policy/saltstack/minions", json!({"policy": rule}))
            }
            Register::Row => self
                .postgres
                .try_run(&format!("UPDATE model SET first = {version}, last = {version}"))
                .is_ok(),
            _ => {
                site.store_mine(Cache::Of3008, "b", json!({"model": halves(version)}));
                true
            }
        }
    }
}
