//! The external pillar `postgres` on a real PostgreSQL, with Salt's own as the judge.

use serde_json::json;

use crate::support::{Postgres, Site, assert_mentions};

const TABLES: &str = "
CREATE TYPE tier AS ENUM ('gold');
CREATE TABLE hosts (id text, site text, role text, name text, value text, n int);
INSERT INTO hosts VALUES ('web1', 'fra', 'web', 'port', '80', 1), ('web1', 'fra', 'web', 'port', '443', 2),
  ('web1', 'fra', 'tls', 'key', NULL, 3), ('web1', 'ams', 'web', 'root', 'é', 4), ('db1', 'fra', 'db', 'x', 'y', 5)";

fn site(postgres: &Postgres, entries: &str) -> Site {
    let options = format!("{}\next_pillar:\n{entries}", postgres.option(""));
    Site::with_sls("a: 1").with_master("{web1: {}, db1: {}}", &options, "")
}

#[test]
fn rows_merge_and_columns_convert_as_in_salt() {
    let postgres = Postgres::start();
    postgres.run(TABLES);
    let mut entries = String::from(
        r#"  - postgres: SELECT name, value FROM hosts WHERE id = %s ORDER BY n
  - postgres:
      - SELECT site, role, n FROM hosts WHERE id = %s ORDER BY n;
      - ['SELECT site, role, name, value FROM hosts WHERE id = %s ORDER BY n', 1]
      - ''
      - {query: "SELECT '{\"ams\": {\"j\": [1]}, \"l\": [1]}'::jsonb WHERE %s <> ''", as_json: true}
      - {query: "SELECT json_build_object('l', ARRAY[2], 'id', %s)::text", as_json: true, as_list: true}
  - postgres:
      types: >-
        SELECT 'row', true b, 2::int2 i, 9007199254740993 big, 1.5::float4 f, 'a'::char(3) c, '10.0.0.1'::inet ip,
        'gold'::tier e, '{1,NULL}'::int[] ints, ARRAY[ARRAY['a b', 'c"\', 'NULL']] texts, '{}'::text[] none,
        '{"b": 1, "a": null}'::json j, ARRAY['gold'::tier] enums, ARRAY['::1'::inet] ips, '100%%' percent,
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid u, %s id
      single: SELECT role FROM hosts WHERE id = %s ORDER BY n
      empty: SELECT name, value FROM hosts WHERE id = %s AND false
      without_id: SELECT 'k', 1
"#,
    )
    .replace("types: >-", "types:\n        depth: 1\n        query: >-")
    .replace("\n        SELECT 'row'", "\n          SELECT 'row'")
    .replace("\n        '", "\n          '");
    let layouts = [
        "as_list: true",
        "ignore_null: true",
        "with_lists: [1]",
        "with_lists: '1,3'",
        "with_lists: [2], as_list: true",
        "depth: 2",
        "depth: 2, as_list: true",
        "depth: 1, ignore_null: true",
        "depth: 2, with_lists: [1, 2]",
        "depth: 2, with_lists: [3], as_list: true",
    ];
    for (number, layout) in layouts.iter().enumerate() {
        let query = "SELECT site, role, name, value FROM hosts WHERE id = %s ORDER BY n";
        entries += &format!("      layout{number}: {{query: '{query}', {layout}}}\n");
    }
    let pillars = site(&postgres, &entries).pillars_as_in_salt(None, &["web1", "db1"]);
    assert_eq!(pillars[0]["layout0"]["fra"]["web"]["port"], json!(["80", "443"]));
}

#[test]
fn each_read_is_fresh_on_one_connection_and_survives_a_restart() {
    let postgres = Postgres::start();
    postgres.run(TABLES);
    let site = site(&postgres, "  - postgres: SELECT name, value FROM hosts WHERE id = %s");
    let server = site.serve();
    let backends = || {
        postgres
            .run("SELECT string_agg(pid::text, ',') FROM pg_stat_activity WHERE application_name = 'pillard'")
    };
    assert_eq!(server.pillar("db1").json()["x"], "y");
    let (first, compiles) = (backends(), server.compiles());
    assert_eq!((server.pillar("db1").status, server.compiles()), (200, compiles));
    postgres.run("UPDATE hosts SET value = 'z' WHERE id = 'db1'");
    assert_eq!((server.pillar("db1").json()["x"].clone(), backends()), (json!("z"), first));
    let explained = server.get("/minions/db1/explain?key=x").json();
    assert_eq!(
        explained["set_by"]["looked_up"],
        json!(["PostgreSQL: SELECT name, value FROM hosts WHERE id = %s"])
    );

    server.report("x'%20OR%20'1'='1", "{}");
    assert_eq!(server.pillar("x'%20OR%20'1'='1").json(), json!({"a": 1}));

    postgres.stop();
    assert_mentions(
        &server.pillar("db1").problem(503, "source-unavailable").to_string(),
        &["PostgreSQL at 127.0.0.1"],
    );
    let status = server.status()["sources"].to_string();
    assert!(status.contains("cannot be reached") && !status.contains("salt-password"), "{status}");
    postgres.resume();
    assert_eq!(server.pillar("db1").status, 200);
    postgres.stop();
    postgres.resume();
    assert_eq!(server.pillar("db1").status, 200);
}

#[test]
fn a_mistake_refuses_and_tls_is_checked() {
    let postgres = Postgres::start();
    postgres.run(TABLES);
    for (query, words) in [
        ("SELECT name, value FROM hots WHERE id = %s", &["master.yaml:", "42P01", "hots"][..]),
        ("SELECT name, now() AS t FROM hosts WHERE id = %s", &["`t`", "timestamptz", "cast"]),
        ("SELECT name, value FROM hosts WHERE id LIKE 'w%' AND id = %s", &["`%%`"]),
        ("DELETE FROM hosts WHERE id = %s RETURNING name, value", &["42601"]),
    ] {
        site(&postgres, &format!("  - postgres: [\"SELECT 'k', 1\", \"{query}\"]"))
            .compile(&["web1"])
            .refuses_with(words);
    }
    let site = site(&postgres, "  - postgres: SELECT 'k', value::int FROM hosts WHERE id = %s");
    let problem = site.serve().pillar("web1").problem(422, "compile-failed").to_string();
    assert!(problem.contains("22P02") && !problem.contains('é'), "{problem}");

    let config = site
        .read("master.yaml")
        .replace("value::int FROM hosts WHERE id = %s", "ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    let with = |settings: &str, variables: &[(&str, &str)]| {
        site.write("master.yaml", config.replace("pass: salt-password,", settings));
        crate::support::Run::of(
            site.pillard(&["compile", "--config", "master.yaml", "web1"]).envs(variables.iter().copied()),
        )
    };
    let certificate = postgres.certificate().display().to_string();
    site.write("password", "salt-password\n");
    assert_eq!(with("", &[("PILLARD_POSTGRES_PASSWORD_FILE", "password")]).json()["k"], true);
    assert_eq!(with("pass: salt-password, sslmode: disable", &[]).json()["k"], false);
    let verifying = [("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &certificate)];
    assert_eq!(with("pass: salt-password", &verifying).json()["k"], true);
    with("pass: salt-password, sslrootcert: system", &[]).refuses_with(&["certificate"]);
    with("pass: wrong", &[]).refuses_with(&["password authentication failed"]);
}
