//! A real Vault, whose audit log counts the requests.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use reqwest::blocking::Client;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::{Value, json};

use super::{eventually, exchange, free_port, make_certificate};

pub struct Vault {
    child: Child,
    pub url: String,
    /// The same server, with the certificate [`Vault::certificate`].
    pub tls_url: String,
    /// A token that may only create tokens of the role `salt`, as a master's should.
    pub master_token: String,
    root_token: String,
    unseal_key: String,
    client: Client,
    folder: tempfile::TempDir,
}

impl Vault {
    /// It has version 2 of the key-value engine at `secret`, and version 1 at `old`.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        make_certificate(folder.path(), "vault");
        let [plain, tls] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let listeners = json!([
            {"tcp": {"address": plain, "tls_disable": true}},
            {"tcp": {"address": tls, "tls_cert_file": "vault.crt", "tls_key_file": "vault.key"}},
        ]);
        let config = json!({"storage": {"inmem": {}}, "listener": listeners, "disable_mlock": true});
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let mut command = Command::new("vault");
        command.args(["server", "-config=config.json"]).current_dir(&folder).stdout(Stdio::null());
        let mut vault = Self {
            child: command.stderr(Stdio::null()).spawn().expect("tools/test installs Vault with micromamba"),
            url: format!("http://{plain}"),
            tls_url: format!("https://{tls}"),
            master_token: String::new(),
            root_token: String::new(),
            unseal_key: String::new(),
            client: super::client(),
            folder,
        };
        eventually(|| {
            exchange(&vault.client, "GET", &format!("{}/v1/sys/init", vault.url), &[], b"").is_ok()
        });
        let keys = vault.post("sys/init", json!({"secret_shares": 1, "secret_threshold": 1}));
        vault.root_token = keys["root_token"].as_str().unwrap().into();
        vault.unseal_key = keys["keys"][0].as_str().unwrap().into();
        vault.unseal();
        vault.post("sys/mounts/old", json!({"type": "kv"}));
        vault.mount_version_2("secret");
        vault.post("sys/audit/file", json!({"type": "file", "options": {"file_path": vault.audit_log()}}));
        vault.post("auth/token/roles/salt", json!({"allowed_policies_glob": ["saltstack/*", "role/*"]}));
        vault.post(
            "sys/policy/master",
            json!({"policy": r#"path "auth/token/create/salt" {capabilities = ["update"]}"#}),
        );
        vault.master_token = vault.new_master_token("1h");
        vault
    }

    pub fn mount_version_2(&self, mount: &str) {
        self.post(&format!("sys/mounts/{mount}"), json!({"type": "kv", "options": {"version": "2"}}));
        self.await_version_2(mount);
    }

    pub fn await_version_2(&self, mount: &str) {
        eventually(|| {
            self.try_request("POST", &format!("{mount}/config"), json!({"max_versions": 5})).is_ok()
        });
    }

    pub fn new_master_token(&self, ttl: &str) -> String {
        let created = self.post("auth/token/create", json!({"policies": ["master"], "ttl": ttl}));
        created["auth"]["client_token"].as_str().unwrap().into()
    }

    /// The option `vault`, with more keys for its mapping.
    pub fn option(&self, more: &str) -> String {
        format!(
            "vault: {{server: {{url: '{}'}}, auth: {{token: '{}'}}, issue: {{token: {{role_name: salt}}}}, {more}}}",
            self.url, self.master_token
        )
    }

    /// Writes a secret below `secret`.
    pub fn put(&self, path: &str, data: Value) {
        self.post(&format!("secret/data/{path}"), json!({"data": data}));
    }

    /// Replaces a policy with one that may read and list these paths.
    pub fn allow(&self, policy: &str, paths: &[&str]) {
        let rule = |path: &&str| format!("path \"{path}\" {{capabilities = [\"read\", \"list\"]}}\n");
        let rules: String = paths.iter().chain(&["nothing"]).map(rule).collect();
        self.post(&format!("sys/policy/{policy}"), json!({"policy": rules}));
    }

    pub fn seal(&self) {
        self.post("sys/seal", json!({}));
    }

    pub fn unseal(&self) {
        self.post("sys/unseal", json!({"key": self.unseal_key}));
        eventually(|| self.try_request("GET", "sys/mounts", Value::Null).is_ok());
    }

    /// Runs `work` while Vault takes connections and answers none.
    pub fn while_frozen(&self, work: impl FnOnce()) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP).unwrap();
        waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
        work();
        kill_process(pid, Signal::CONT).unwrap();
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("vault.crt")
    }

    /// The paths that were asked for while `work` ran, sorted, without the test's own requests.
    pub fn requests_during(&self, work: impl FnOnce()) -> Vec<String> {
        let before = fs::read(self.audit_log()).unwrap().len();
        work();
        let log = fs::read_to_string(self.audit_log()).unwrap();
        let entries = log[before..].lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let requests = entries.filter(|it| it["type"] == "request" && it["auth"]["display_name"] != "root");
        let mut paths: Vec<_> =
            requests.map(|it| it["request"]["path"].as_str().unwrap().to_owned()).collect();
        paths.sort();
        paths
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.request("POST", path, body)
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_request(method, path, body).unwrap()
    }

    pub fn try_request(&self, method: &str, path: &str, body: Value) -> Result<Value, String> {
        let url = format!("{}/v1/{path}", self.url);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply =
            exchange(&self.client, method, &url, &[("x-vault-token", &self.root_token)], body.as_bytes());
        match reply.map_err(|error| error.to_string())? {
            reply if reply.status >= 300 => Err(format!("{path}: {}", reply.text())),
            reply => Ok(serde_json::from_slice(&reply.body).unwrap_or_default()),
        }
    }

    fn audit_log(&self) -> PathBuf {
        self.folder.path().join("audit.log")
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
