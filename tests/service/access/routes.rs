//! The table of who may use which route.

use serde_json::json;

use super::{site, site_with_secret};
use crate::support::{Run, SECRET, Server, Site, assert_mentions, bearer};

#[test]
fn each_route_admits_whom_the_table_says_and_nobody_else() {
    let site = site_with_secret();
    let server = site.serve_with(&[("PILLARD_MINE_MASTERS", "salt")]);
    // Each may do all that those before it may.
    let callers = [
        String::new(),
        site.token("--minion", "web2"),
        site.token("--minion", "web1"),
        site.token("--master", "salt"),
        site.token("--operator", "ops"),
    ];
    let (anyone, own, master, operator) = (0, 2, 3, 4);
    let table = [
        ("GET /minions/{id}/pillar", own),
        ("GET /minions/{id}/grains", own),
        ("PUT /minions/{id}/grains", own),
        ("POST /minions/{id}/preview", own),
        ("GET /masters/{name}/cache", master),
        ("PATCH /masters/{name}/cache", master),
        ("DELETE /minions/{id}", operator),
        ("GET /minions", operator),
        ("GET /rollout", operator),
        ("GET /query", operator),
        ("GET /minions/{id}/explain", operator),
        ("GET /minions/{id}/keys", operator),
        ("GET /events", operator),
        ("GET /status", operator),
        ("GET /healthz", anyone),
        ("GET /readyz", anyone),
        ("GET /metrics", anyone),
        ("GET /ui", anyone),
    ];
    let document = server.get("/openapi.json").json();
    for (path, methods) in
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.starts_with("/hooks/"))
    {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("{} {path}", method.to_uppercase());
            let &(_, least) = table.iter().find(|(listed, _)| *listed == route).expect(&route);
            assert_eq!(operation["security"].is_array(), least != anyone, "{route}");
            for (rank, token) in callers.iter().enumerate() {
                let body = if ["put", "post", "patch"].contains(&method.as_str()) { &b"{}"[..] } else { b"" };
                let is_endless = path == "/events" && rank >= least;
                let reply = server.request(
                    &if is_endless { "HEAD".into() } else { method.to_uppercase() },
                    &path.replace("{id}", "web1").replace("{name}", "salt").replace("/query", "/query?key=a"),
                    &[("authorization", &bearer(token))],
                    body,
                );
                match rank {
                    _ if rank >= least => {
                        assert!((200..300).contains(&reply.status), "{route}: {}", reply.text())
                    }
                    0 => _ = reply.problem(401, "unauthenticated"),
                    _ => _ = reply.problem(403, "forbidden"),
                }
            }
        }
    }
    for path in ["/metrics/x", "/minions/web1/pillar//", "//status", "/ui/x"] {
        assert_eq!(server.get(path).header("www-authenticate"), r#"Bearer realm="pillard""#);
        server.get_as(&callers[own], path).problem(403, "forbidden");
        server.get_as(&callers[operator], path).problem(404, "no-such-route");
    }
    server.request("POST", "/status", &[], b"x").problem(401, "unauthenticated");
}

#[test]
fn a_minion_learns_nothing_of_another_not_even_from_a_304() {
    let site = site_with_secret();
    let (server, own) = (site.serve(), site.token("--minion", "web1"));
    let theirs = server.get_as(&site.token("--minion", "web2"), "/minions/web2/pillar");
    let refusal = server.get_as(&own, "/minions/nobody/pillar").body;
    for id in ["web2", "WEB1", "web1%20", "web1.", "web"] {
        for (query, etag) in [("", theirs.header("etag")), ("", "*"), ("?key=absent", "*"), ("?wrong=1", "*")]
        {
            let headers = [("authorization", &*bearer(&own)), ("if-none-match", etag)];
            let reply = server.request("GET", &format!("/minions/{id}/pillar{query}"), &headers, b"");
            reply.problem(403, "forbidden");
            assert_eq!((&reply.body, reply.headers.get("pillar-revision")), (&refusal, None));
            assert_eq!(server.request("HEAD", &format!("/minions/{id}/pillar"), &headers, b"").status, 403);
        }
    }
    assert_eq!(server.get_as(&own, "/minions/web%31/pillar").json(), json!({"password": "marker-of-web1"}));
}

#[test]
fn an_etag_cannot_test_a_guess_without_the_secret() {
    let tags = |own_keys: &str| {
        let site = site(own_keys);
        let token = if own_keys.is_empty() { String::new() } else { site.token("--minion", "web1") };
        let server = site.serve();
        ["", "?key=password"].map(|query| {
            server.get_as(&token, &format!("/minions/web1/pillar{query}")).header("etag").to_owned()
        })
    };
    let keyed = tags(&format!("token_secret: {SECRET}"));
    assert_eq!(keyed, tags(&format!("token_secret: [{SECRET}, older-{SECRET}]")));
    for other in [tags(""), tags(&format!("token_secret: another-{SECRET}"))] {
        assert!(other[0] != keyed[0] && other[1] != keyed[1]);
    }
}

#[test]
fn minion_envs_binds_minions_and_masters_but_not_operators() {
    let site = site(&format!("token_secret: {SECRET}, minion_envs: [base, 'feature/*']"));
    let server = site.serve();
    for token in [site.token("--minion", "web1"), site.token("--master", "salt")] {
        for query in ["", "pillarenv=base", "saltenv=feature/login"] {
            server.get_as(&token, &format!("/minions/web1/pillar?{query}")).json();
        }
        for query in ["pillarenv=prod", "saltenv=prod", "pillarenv=base&saltenv=prod"] {
            let problem =
                server.get_as(&token, &format!("/minions/web1/pillar?{query}")).problem(403, "forbidden");
            assert_mentions(&problem.to_string(), &["minion_envs"]);
        }
    }
    server.get_as(&site.token("--operator", "ops"), "/minions/web1/pillar?saltenv=prod").json();
    super::site("minion_envs: []").serve().get("/minions/web1/pillar?saltenv=prod").problem(403, "forbidden");
}

fn serve_on_all_addresses(site: &Site) -> std::process::Command {
    site.pillard(&["serve", "--config", "master.yaml", "--listen", "0.0.0.0:0"])
}

#[test]
fn listening_beyond_loopback_needs_authentication_and_tls_or_an_outright_none() {
    Run::of(&mut serve_on_all_addresses(&site(""))).refuses_with(&["token_secret", "auth: none"]);
    Run::of(&mut serve_on_all_addresses(&site_with_secret())).refuses_with(&["tls_cert", "tls: none"]);
    for (own_keys, status) in
        [("auth: none".into(), 200), (format!("token_secret: {SECRET}, tls: none"), 401)]
    {
        let site = site(&own_keys);
        let mut server = Server::start(&mut serve_on_all_addresses(&site));
        server.address = server.address.replace("0.0.0.0", "127.0.0.1");
        assert_eq!(
            server.request("GET", "/minions/web1/pillar", &[("host", "192.0.2.7:8476")], b"").status,
            status
        );
        assert_eq!(server.log().contains("lets anyone"), status == 200);
    }
}

#[test]
fn a_mistake_never_switches_authentication_off() {
    for (own_keys, words) in [
        ("token_secret: ''", "`token_secret` is empty"),
        ("token_secret: ", "`token_secret` is empty"),
        ("token_secret: []", "`token_secret` is empty"),
        ("minion_keys: ", "`minion_keys` is empty"),
        ("token_secret: x, auth: none", "remove one"),
        ("token_secret_file: absent", "no such file"),
        ("token_secret_file: empty", "no secret in it"),
        ("token_secret: short", "fewer than 32"),
        ("token_secret_file: comment", "no secret in it"),
        ("minion_keys: pillar, revoked_tokens: absent", "no such file"),
        ("tls: off", "can only be `none`"),
        ("tls: none, tls_cert: empty, tls_key: empty", "remove one"),
        ("minion_keys: absent", "cannot be read"),
        ("tls_cert: empty", "`tls_key`"),
    ] {
        let site = site(own_keys);
        site.write("empty", "\n");
        site.write("comment", "# Managed by Salt, and longer than 32 characters\n");
        Run::of(&mut serve_on_all_addresses(&site)).refuses_with(&[words]);
    }
    Run::of(serve_on_all_addresses(&site("")).env("PILLARD_TOKEN_SECRET", "")).refuses_with(&["is empty"]);
    let site = site_with_secret();
    let server = site.serve();
    site.write("master.yaml", crate::support::CONFIG);
    server.pillar("web1").problem(401, "unauthenticated");
}

#[test]
fn a_page_of_another_site_cannot_reach_an_open_server() {
    let site = site("");
    let server = site.serve();
    let status = |header| server.request("GET", "/minions/web1/pillar", &[header], b"").status;
    for header in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://localhost:3000"),
        ("origin", "null"),
        ("host", "0.0.0.0"),
    ] {
        assert_eq!(status(header), 403, "{header:?}");
    }
    for header in [("sec-fetch-site", "none"), ("sec-fetch-site", "same-origin"), ("origin", &server.address)]
    {
        assert_eq!(status(header), 200, "{header:?}");
    }
}
