//! A site with the folders of a Salt master, and what real Salt compiles for it.

use std::process::Command;

use serde_json::Value;

use super::{Run, Site, repository};

/// Where a release keeps the mine and the grains below `cachedir`.
#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    Of3006,
    Of3008,
}

impl Site {
    /// Configures a master below `master/`, whose minions are in `inventory`. `own_keys` go under `pillard:`.
    pub fn with_master(self, inventory: &str, options: &str, own_keys: &str) -> Self {
        self.write("inventory.yaml", inventory);
        self.write("master/pki/minions/.keep", "");
        self.write("master/cache/.keep", "");
        let user = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name;
        let lines = format!(
            "pillar_roots: {{base: ['@ROOT@/pillar']}}\nid: salt_master\nuser: {user}\npillar_safe_render_error: false\n\
             cachedir: '@ROOT@/master/cache'\npki_dir: '@ROOT@/master/pki'\nsock_dir: '@ROOT@/master/sock'\n\
             file_roots: {{base: []}}\nenable_fqdns_grains: false\nrunner_returns: false\n\
             pillard: {{inventory: inventory.yaml, inventory_complete: true, {own_keys}}}\n{options}\n"
        );
        self.write_rooted("master.yaml", &lines);
        self
    }

    pub fn accept_key(&self, id: &str) {
        self.write(&format!("master/pki/minions/{id}"), "key");
    }

    /// Writes a minion's mine as Salt does, by renaming a file into place.
    pub fn store_mine(&self, cache: Cache, id: &str, mine: Value) {
        let name =
            if cache == Cache::Of3008 { format!("mine/{id}.p") } else { format!("minions/{id}/mine.p") };
        self.store(&name, &mine);
    }

    pub fn store_grains_and_pillar(&self, cache: Cache, id: &str, grains: Value, pillar: Value) {
        if cache == Cache::Of3008 {
            self.store(&format!("grains/{id}.p"), &grains);
            self.store(&format!("pillar/{id}.p"), &pillar);
        } else {
            self.store(
                &format!("minions/{id}/data.p"),
                &serde_json::json!({"grains": grains, "pillar": pillar}),
            );
        }
    }

    fn store(&self, name: &str, data: &Value) {
        let name = format!("master/cache/{name}");
        let temporary = format!("{}/tmp{}", name.rsplit_once('/').unwrap().0, fastrand::u32(..));
        self.write(&temporary, Self::msgpack(data));
        self.rename(&temporary, &name);
    }

    pub fn msgpack(data: &Value) -> Vec<u8> {
        pillard::value::msgpack::dump(&pillard::value::json::load(&data.to_string(), &|_| None).unwrap())
    }

    /// The key with which the master signs its requests for Vault's tokens.
    pub fn make_master_key(&self) {
        let script =
            "openssl genrsa -out master.pem 2048 && openssl rsa -in master.pem -pubout -out master.pub";
        let run = Run::of(Command::new("sh").args(["-c", script]).current_dir(self.path("master/pki")));
        assert_eq!(run.code, Some(0), "{run:?}");
    }

    /// The folder with `saltext.vault` and `psycopg2`, for `PYTHONPATH`.
    pub fn salt_extensions() -> String {
        let run = Run::of(&mut Command::new(repository("tools/salt-extensions")));
        assert_eq!(run.code, Some(0), "{run:?}");
        run.stdout.trim().into()
    }

    /// Asserts that pillard and Salt give each minion the same pillar, or both refuse it, and gives those pillars.
    /// Without `python`, Salt is the reference release with its extensions.
    #[track_caller]
    pub fn pillars_as_in_salt(&self, python: Option<&str>, ids: &[&str]) -> Vec<Value> {
        let mut salt = Command::new(python.map_or(repository("target/venv/bin/python"), Into::into));
        if python.is_none() {
            salt.env("PYTHONPATH", Self::salt_extensions());
        }
        // pillard goes first, because Salt writes to the cache.
        let own: Vec<_> = ids.iter().map(|id| self.compile(&[id])).collect();
        salt.arg(repository("tests/service/support/salt_master.py")).current_dir(self.path(""));
        let salts = Run::of(salt.arg(self.path("master.yaml")).arg("inventory.yaml"));
        assert_eq!(salts.stdout.lines().count(), ids.len(), "{salts:?}");
        // serde_json would sort the keys, whose order counts.
        let in_order = |text: &str| pillard::value::json::load(text, &|_| None).unwrap().to_string();
        let compare = |(own, expected): (Run, &str)| {
            let pillar = if own.code == Some(0) { own.stdout.as_str() } else { "null" };
            assert_eq!(
                in_order(pillar),
                in_order(expected),
                "pillard: {}\nSalt: {}",
                own.stderr,
                salts.stderr
            );
            serde_json::from_str(pillar).unwrap()
        };
        own.into_iter().zip(salts.stdout.lines()).map(compare).collect()
    }
}
