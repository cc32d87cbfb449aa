//! Changes that nothing announces: a push without a webhook, and a write to Vault.

use serde_json::json;

use super::{Minion, Operator, site};
use crate::support::{Run, SECRET, Site, Vault, assert_mentions};

#[test]
fn the_command_sees_a_push_that_no_webhook_has_announced_and_the_audit_line_names_its_commit() {
    let site = site();
    let first = site.commit("pillar");
    let remote = "ext_pillar: [git: ['master file://@ROOT@/pillar']]\ngit_pillar_update_interval: 9999";
    let own = format!("pillard: {{inventory: inventory.yaml, token_secret: {SECRET}}}");
    site.write_rooted("master.yaml", &format!("pillar_roots: {{}}\n{remote}\n{own}"));
    let server = site.serve();
    let (operator, web1) = (Operator::new(&site, &server), Minion::new(&site, "web1"));
    web1.catch_up(&server);
    site.write("pillar/web.sls", "port: 81");
    let second = site.commit("pillar");
    assert_eq!(operator.row("web1")["state"], "current");
    let run = site.ask(&server, &operator.1, "rollout --timeout 0");
    assert_eq!(run.code, Some(1));
    assert_mentions(&run.stdout, &["Behind: 1 minion\n  web1"]);
    let revision = web1.read(&server).header("pillar-revision").to_owned();

    let mut job = site.gitlab_job("rollout");
    job.env("PILLARD_SERVER", &server.address).env("PILLARD_TOKEN", &operator.1);
    let job = std::thread::spawn(move || Run::of(&mut job));
    assert_eq!(web1.read(&server).status, 304);
    let run = job.join().unwrap();
    assert_eq!((run.code, run.stdout.lines().last()), (Some(0), Some("1 of 3 minions current, 2 unseen")));

    site.write("pillar/web.sls", "port: [");
    let broken = site.commit("pillar");
    assert_mentions(
        &site.ask(&server, &operator.1, "rollout --timeout 0").stdout,
        &[&format!(" at {broken:.12}: ")],
    );
    assert_eq!(operator.row("web1")["failure"]["commit"], broken);
    assert_eq!(
        server.get_as(&operator.1, "/minions/web1/keys").problem(422, "compile-failed")["commit"],
        broken
    );

    let log = server.stop();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("audit: gave a pillar")).collect();
    assert_eq!(lines.len(), 2);
    assert_mentions(lines[0], &[&format!(r#"commit="{first}""#)]);
    assert_mentions(lines[1], &[&format!(r#"revision="{revision}" commit="{second}""#)]);
}

#[test]
fn a_secret_that_was_rotated_makes_its_minions_behind_and_vault_is_not_asked_for_unseen_ones() {
    let vault = Vault::start();
    vault.allow("saltstack/minions", &["secret/data/hosts/*"]);
    for id in ["web1", "web2"] {
        vault.put(&format!("hosts/{id}"), json!({"password": "marker-old"}));
    }
    let options = format!("{}\next_pillar: [vault: 'secret/hosts/{{minion}}']", vault.option(""));
    let site = Site::with_sls("a: 1").with_master("{web1: {}, web2: {}}", &options, "");
    let server = site.serve();
    Minion::with_token("web1", "").catch_up(&server);
    let rollout = || site.ask(&server, "", "rollout --timeout 0 -o json");
    assert_eq!(
        rollout().json(),
        json!({"current": ["web1"], "behind": [], "failing": [], "unseen": ["web2"]})
    );
    vault.put("hosts/web1", json!({"password": "marker-new"}));
    let requests = vault.requests_during(|| assert_eq!(rollout().code, Some(1)));
    assert_eq!(requests, ["secret/data/hosts/web1"]);

    // A query is about every minion, and asks for each.
    let groups = &server.get("/query?key=password&show_values").json()["groups"];
    assert_eq!([&groups[0]["value"], &groups[1]["value"]], ["marker-new", "marker-old"]);
    vault.put("hosts/web2", json!({"password": "marker-new"}));
    assert_eq!(server.get("/query?key=password").json()["groups"][0]["minions"], json!(["web1", "web2"]));
    assert_eq!(site.run("query password -o json").json()["groups"][0]["minions"], json!(["web1", "web2"]));
}
