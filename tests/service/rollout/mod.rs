//! Which minions hold their current pillar: `/rollout`, the states in `/minions`, the metrics and the command.

mod command;
mod replicas;
mod sources;

use std::cell::RefCell;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Reply, SECRET, Server, Site, assert_mentions, bearer, eventually};

fn site() -> Site {
    Site::new(&[
        ("pillar/top.sls", "base: {'*': [common], 'web*': [web], 'db*': [db]}"),
        ("pillar/common.sls", "secret: marker-value"),
        ("pillar/web.sls", "port: 80"),
        ("pillar/db.sls", "db: 1"),
        ("dev/top.sls", "dev: {'*': [dev]}"),
        ("dev/dev.sls", "dev: 1"),
        ("inventory.yaml", "{web1: {}, web2: {}, db1: {}}"),
    ])
    .configure(&format!("pillard: {{inventory: inventory.yaml, token_secret: {SECRET}, minion_envs: ['*']}}"))
}

/// A client that keeps the ETag of its last answer, as the Salt extension does.
struct Minion {
    path: String,
    headers: Vec<(&'static str, String)>,
    etag: RefCell<Option<String>>,
}

impl Minion {
    fn new(site: &Site, id: &str) -> Self {
        Self::with_token(id, &site.token("--minion", id))
    }

    fn with_token(id: &str, token: &str) -> Self {
        let headers = vec![("authorization", bearer(token))];
        Self { path: format!("/minions/{id}/pillar?"), headers, etag: RefCell::default() }
    }

    fn read(&self, server: &Server) -> Reply {
        let etag = self.etag.borrow().clone();
        let headers = self.headers.iter().map(|(name, value)| (*name, value.as_str()));
        let headers: Vec<_> = headers.chain(etag.as_deref().map(|etag| ("if-none-match", etag))).collect();
        let reply = server.request("GET", &self.path, &headers, b"");
        if reply.status == 200 {
            self.etag.replace(Some(reply.header("etag").into()));
        }
        reply
    }

    /// Takes the pillar, and then sends its ETag.
    #[track_caller]
    fn catch_up(&self, server: &Server) {
        self.read(server);
        assert_eq!(self.read(server).status, 304);
    }
}

struct Operator<'a>(&'a Server, String);

impl<'a> Operator<'a> {
    fn new(site: &Site, server: &'a Server) -> Self {
        Self(server, site.token("--operator", "ops"))
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.0.get_as(&self.1, path).json()
    }

    #[track_caller]
    fn row(&self, id: &str) -> Value {
        self.get(&format!("/rollout?target={id}"))["minions"][0].clone()
    }

    /// Each minion with its state, as in `db1:unseen web1:current`.
    #[track_caller]
    fn states(&self) -> String {
        let page = self.get("/minions");
        let rows = page["minions"].as_array().unwrap().iter();
        itertools::join(rows.map(|row| format!("{}:{}", row["id"], row["state"]).replace('"', "")), " ")
    }
}

#[test]
fn a_minion_is_current_once_it_has_sent_the_etag_and_behind_from_the_next_edit() {
    let site = site();
    let server = site.serve();
    let (operator, web1, db1) =
        (Operator::new(&site, &server), Minion::new(&site, "web1"), Minion::new(&site, "db1"));
    assert_eq!(operator.states(), "db1:unseen web1:unseen web2:unseen");
    assert_eq!(operator.get("/minions")["minions"][0]["last_seen"], Value::Null);
    web1.read(&server);
    assert_eq!(operator.states(), "db1:unseen web1:behind web2:unseen");
    web1.read(&server);
    db1.catch_up(&server);
    assert_eq!(operator.states(), "db1:current web1:current web2:unseen");
    assert_eq!(operator.get("/rollout")["complete"], true);

    for port in 81..100 {
        site.write("pillar/web.sls", format!("port: {port}"));
        assert_eq!(operator.states(), "db1:current web1:behind web2:unseen");
        web1.catch_up(&server);
        assert_eq!(operator.row("web1")["state"], "current");
    }
    site.write("pillar/web.sls", "# Only a comment is new.\nport: 99");
    assert_eq!(operator.row("web1")["state"], "current");

    site.write("pillar/web.sls", "port: {{ nothing }}");
    assert_eq!(operator.states(), "db1:current web1:failing web2:failing");
    let rollout = operator.get("/rollout?limit=1");
    assert_eq!(rollout["counts"], json!({"current": 1, "behind": 0, "failing": 2, "unseen": 0}));
    assert_eq!((rollout["minions"].as_array().unwrap().len(), &rollout["complete"]), (2, &json!(false)));
    assert_mentions(&rollout["minions"][0]["failure"].to_string(), &["web.sls", r#""line":1"#, "`nothing`"]);
    web1.read(&server).problem(422, "compile-failed");
    site.write("pillar/web.sls", "port: 99");
    assert_eq!(operator.states(), "db1:current web1:current web2:unseen");
}

#[test]
fn a_revert_makes_current_only_those_who_never_took_the_change() {
    let site = site();
    let server = site.serve();
    let [web1, web2] = ["web1", "web2"].map(|id| Minion::new(&site, id));
    web1.catch_up(&server);
    web2.catch_up(&server);
    site.write("pillar/web.sls", "port: 81");
    assert_eq!(web1.read(&server).status, 200);
    site.write("pillar/web.sls", "port: 80");
    assert_eq!(Operator::new(&site, &server).states(), "db1:unseen web1:behind web2:current");

    // A client that has lost its copy takes the change without sending an ETag.
    site.write("pillar/web.sls", "port: 81");
    Minion::new(&site, "web2").read(&server);
    site.write("pillar/web.sls", "port: 80");
    assert_eq!(Operator::new(&site, &server).row("web2")["state"], "behind");
}

#[test]
fn a_mistyped_environment_fails_a_minion_only_until_it_confirms_its_own() {
    let site = site();
    let server = site.serve();
    let operator = Operator::new(&site, &server);
    let mistaken =
        Minion { path: "/minions/web1/pillar?pillarenv=typo".into(), ..Minion::new(&site, "web1") };
    mistaken.read(&server).problem(404, "no-such-environment");
    assert_eq!(operator.row("web1")["state"], "failing");
    Minion::new(&site, "web1").catch_up(&server);
    assert_eq!(operator.row("web1")["state"], "current");
}

#[test]
fn only_a_minions_own_read_of_its_whole_pillar_counts() {
    let site = site();
    let server = site.serve();
    let operator = Operator::new(&site, &server);
    Minion::with_token("web1", &operator.1).catch_up(&server);
    Minion::with_token("web1", &site.token("--master", "salt")).catch_up(&server);
    Minion { path: "/minions/web1/pillar?key=port".into(), ..Minion::new(&site, "web1") }.catch_up(&server);
    let any = Minion { etag: Some("*".to_owned()).into(), ..Minion::new(&site, "web1") };
    assert_eq!(any.read(&server).status, 304);
    assert_eq!(operator.row("web1")["state"], "unseen");

    // A read by hand on the minion says nothing about the copy that it keeps.
    Minion::new(&site, "web1").catch_up(&server);
    Minion::new(&site, "web1").read(&server);
    assert_eq!(operator.row("web1")["state"], "current");
}

#[test]
fn without_tokens_a_conditional_read_counts_unless_it_is_a_masters() {
    let site = site().configure("pillard: {inventory: inventory.yaml}");
    let server = site.serve();
    let operator = Operator(&server, String::new());
    let mut master = Minion::with_token("web1", "");
    master.headers.push(("salt-version", "3008.7".into()));
    master.catch_up(&server);
    server.pillar("db1").json();
    Minion::with_token("web2", "").catch_up(&server);
    Minion::with_token("unlisted", "").catch_up(&server);
    assert_eq!(operator.states(), "db1:unseen unlisted:current web1:unseen web2:current");
    assert_eq!(server.request("DELETE", "/minions/unlisted", &[], b"").status, 204);
    assert_eq!(operator.states(), "db1:unseen web1:unseen web2:current");
}

#[test]
fn a_minion_is_judged_by_the_format_grains_and_environment_that_it_asks_with() {
    let site = site();
    site.write("master.d/dev.conf", "pillar_roots: {base: [pillar], dev: [dev]}");
    site.write("dev/dev.sls", "dev: {{ grains.n }}");
    let server = site.serve();
    let operator = Operator::new(&site, &server);
    let mut web1 = Minion { path: "/minions/web1/pillar?pillarenv=dev".into(), ..Minion::new(&site, "web1") };
    for grains in [r#"{"n": 1}"#, r#"{"n": 2}"#] {
        let headers = [("authorization", &*web1.headers[0].1)];
        assert_eq!(server.request("PUT", "/minions/web1/grains", &headers, grains.as_bytes()).status, 204);
    }
    web1.headers.push(("accept", "application/msgpack".into()));
    web1.headers.push(("grains-digest", hex::encode(Sha256::digest(r#"{"n": 1}"#))));
    web1.catch_up(&server);
    site.write("pillar/web.sls", "port: 81");
    assert_eq!(operator.row("web1")["state"], "current");
    site.write("dev/dev.sls", "dev: {{ grains.n + 1 }}");
    assert_eq!(operator.row("web1")["state"], "behind");
    assert_eq!(
        [operator.row("I@dev:2")["id"].clone(), operator.row("G@n:1")["id"].clone()],
        ["web1", "web1"]
    );
}

#[test]
fn a_waiting_minion_is_current_until_its_wait_is_answered() {
    let site = site();
    let server = site.serve();
    let (operator, token) = (Operator::new(&site, &server), site.token("--minion", "web1"));
    let waiting = server.wait(&token, "/minions/web1/pillar?");
    eventually(|| operator.row("web1")["state"] == "current");
    site.write("pillar/web.sls", "port: 81");
    assert_eq!(waiting.answer().status, 200);
    site.write("pillar/web.sls", "port: 80");
    assert_eq!(operator.row("web1")["state"], "behind");
}

#[test]
fn the_list_is_filtered_by_state_and_paged() {
    let site = site();
    let server = site.serve();
    let operator = Operator::new(&site, &server);
    Minion::new(&site, "web1").catch_up(&server);
    let first = operator.get("/minions?state=unseen&limit=1");
    assert_eq!(
        (&first["minions"][0]["id"], &first["total"], &first["next"]),
        (&json!("db1"), &json!(2), &json!("db1"))
    );
    let second = operator.get("/minions?state=unseen&limit=1&after=db1");
    assert_eq!((&second["minions"][0]["id"], &second["next"]), (&json!("web2"), &Value::Null));
    let current = operator.get("/minions?state=current&target=web*");
    assert_eq!(current["total"], 1);
    humantime::parse_rfc3339(current["minions"][0]["last_seen"].as_str().unwrap()).unwrap();
    for path in ["/minions?state=late", "/rollout?target=not", "/rollout?limit=-1"] {
        server.get_as(&operator.1, path).problem(400, "bad-request");
    }
}

#[test]
fn the_metrics_count_the_states_and_say_how_long_a_minion_has_been_behind() {
    let site = site();
    let server = site.serve();
    let (operator, web1) = (Operator::new(&site, &server), Minion::new(&site, "web1"));
    let counts = || {
        ["current", "behind", "failing", "unseen"]
            .map(|it| server.metric(&format!(r#"pillard_minions{{state="{it}"}}"#)))
    };
    web1.catch_up(&server);
    assert_eq!((counts(), server.metric("pillard_longest_behind_seconds")), ([1.0, 0.0, 0.0, 2.0], 0.0));
    site.write("pillar/web.sls", "port: 81");
    let since = operator.row("web1")["since"].clone();
    eventually(|| server.metric("pillard_longest_behind_seconds") >= 2.0);

    // Further edits, and a read that is not followed by the ETag, do not restart the clock.
    site.write("pillar/web.sls", "port: 82");
    web1.read(&server);
    let [before, after] = [since, operator.row("web1")["since"].clone()]
        .map(|it| humantime::parse_rfc3339(it.as_str().unwrap()).unwrap());
    assert!(after <= before);
    assert_eq!(counts(), [0.0, 1.0, 0.0, 2.0]);
    web1.read(&server);
    assert_eq!((counts(), server.metric("pillard_longest_behind_seconds")), ([1.0, 0.0, 0.0, 2.0], 0.0));
}

#[test]
fn a_change_that_was_reverted_does_not_count_towards_the_time_behind() {
    let site = site();
    let server = site.serve();
    let operator = Operator::new(&site, &server);
    let since = || operator.row("web1")["since"].as_str().unwrap().to_owned();
    Minion::new(&site, "web1").catch_up(&server);
    site.write("pillar/web.sls", "port: 81");
    let reverted = since();
    eventually(|| server.metric("pillard_longest_behind_seconds") >= 1.0);
    site.write("pillar/web.sls", "port: 80");
    assert_eq!(operator.row("web1")["state"], "current");
    site.write("pillar/web.sls", "port: 82");
    assert!(since() > reverted);
}
