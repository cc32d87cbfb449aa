use super::{Minion, Operator, site};
use crate::support::{Valkey, bearer, eventually};

#[test]
fn what_a_minion_has_shown_one_replica_the_other_knows_at_once() {
    let (site, valkey) = (site(), Valkey::start());
    let replicas = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    let operators = [0, 1].map(|at| Operator::new(&site, &replicas[at]));
    let web1 = Minion::new(&site, "web1");
    for n in 0..50 {
        let (asked, other) = (&replicas[n % 2], &operators[(n + 1) % 2]);
        site.write("pillar/web.sls", format!("port: {}", n % 3));
        assert_eq!(web1.read(asked).status, 200);
        assert_eq!(other.row("web1")["state"], "behind");
        assert_eq!(web1.read(asked).status, 304);
        assert_eq!(other.row("web1")["state"], "current");
    }
    let late = site.replica("c", &valkey.url());
    assert_eq!(Operator::new(&site, &late).row("web1"), operators[0].row("web1"));

    let token = bearer(&operators[0].1);
    assert_eq!(late.request("DELETE", "/minions/web1", &[("authorization", &token)], b"").status, 204);
    let latest = site.replica("d", &valkey.url());
    for server in [&replicas[0], &replicas[1], &late, &latest] {
        assert_eq!(Operator::new(&site, server).row("web1")["state"], "unseen");
    }
}

#[test]
fn a_304_that_says_nothing_new_writes_nothing_and_no_unkeyed_hash_is_stored() {
    let (site, valkey) = (site(), Valkey::start());
    let server = site.replica("a", &valkey.url());
    let web1 = Minion::new(&site, "web1");
    web1.catch_up(&server);
    let field = |name| valkey.query::<String>(&["HGET", "pillard:v1:state", name]).unwrap();
    let changes = field("count");
    for _ in 0..20 {
        assert_eq!(web1.read(&server).status, 304);
    }
    assert_eq!(field("count"), changes);
    let stored: serde_json::Value = serde_json::from_str(&field("seen:web1")).unwrap();
    assert_eq!(Some(stored["holdings"][0]["etag"].to_string()), *web1.etag.borrow());
}

#[test]
fn a_replica_that_is_cut_off_refuses_and_shares_what_it_saw_once_valkey_is_back() {
    let (site, mut valkey) = (site(), Valkey::start());
    let replicas = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    let operator = Operator::new(&site, &replicas[1]);
    let [web1, web2] = ["web1", "web2"].map(|id| Minion::new(&site, id));
    web1.catch_up(&replicas[0]);
    valkey.kill();
    web2.catch_up(&replicas[0]);
    replicas[1].get_as(&operator.1, "/rollout").problem(503, "source-unavailable");
    valkey.restart();
    let late = site.replica("c", &valkey.url());
    for server in [&replicas[1], &late] {
        eventually(|| server.get_as(&operator.1, "/rollout").text().contains(r#""current":2"#));
    }
}

#[test]
fn a_full_valkey_refuses_no_read() {
    let (site, valkey) = (site(), Valkey::start());
    let server = site.replica("a", &valkey.url());
    let operator = Operator::new(&site, &server);
    operator.states();
    valkey.run(&["CONFIG", "SET", "maxmemory", "1"]);
    Minion::new(&site, "web1").catch_up(&server);
    assert_eq!(operator.row("web1")["state"], "current");
}

#[test]
fn a_replica_runs_no_command_to_judge_a_volatile_pillar() {
    let (site, valkey) = (site(), Valkey::start());
    let sls = "port: {{ salt['cmd.run']('echo >> @ROOT@/runs; cat @ROOT@/port', python_shell=True) }}";
    site.write_rooted("pillar/web.sls", sls);
    site.write("port", "80");
    let replicas = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    let operators = [0, 1].map(|at| Operator::new(&site, &replicas[at]));
    let states = || operators.each_ref().map(|operator| operator.row("web1")["state"].clone());
    let web1 = Minion::new(&site, "web1");
    web1.catch_up(&replicas[0]);
    assert_eq!(states(), ["current", "current"]);
    site.write_rooted("pillar/web.sls", &format!("{sls}\nmore: 1"));
    assert_eq!(states(), ["behind", "behind"]);
    web1.catch_up(&replicas[1]);
    assert_eq!(states(), ["current", "current"]);

    // The replica that the minion has left still has the old output.
    site.write("port", "81");
    web1.catch_up(&replicas[0]);
    assert_eq!(states(), ["current", "current"]);
    assert_eq!(site.read("runs").len(), 6);
}

#[test]
fn a_change_outside_the_roots_makes_a_volatile_pillar_outdated_on_each_replica() {
    let (site, valkey) = (site(), Valkey::start());
    site.write_rooted(
        "pillar/web.sls",
        "a: {{ salt['cmd.run']('echo 1') }}\nb: {{ salt['file.read']('@ROOT@/outside') }}",
    );
    site.write("outside", "1");
    let replicas = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    let operators = [0, 1].map(|at| Operator::new(&site, &replicas[at]));
    Minion::new(&site, "web1").catch_up(&replicas[0]);
    assert_eq!(operators[1].row("web1")["state"], "current");
    site.write("outside", "2");
    for operator in &operators {
        assert_eq!(operator.row("web1")["state"], "behind");
    }
}
