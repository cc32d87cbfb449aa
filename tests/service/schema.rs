//! schemathesis makes requests from `openapi/pillard.json`, and checks the answers against it.

use std::process::Command;

use crate::support::{Run, SECRET, Site, bearer, repository};

#[test]
fn generated_requests_get_only_the_documented_answers() {
    let site = Site::with_sls("a: {b: [1, {{ grains.get('os') | json }}]}")
        .configure(&format!("pillard: {{token_secret: {SECRET}, webhook_secret: hook}}"));
    let (server, token) = (site.serve(), site.token("--operator", "ops"));
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,\
                  response_schema_conformance,ignored_auth";
    let run = Run::of(
        Command::new(repository("target/venv/bin/schemathesis"))
            .current_dir(site.path(""))
            .arg("run")
            .arg(repository("openapi/pillard.json"))
            .args([
                "--url",
                &server.address,
                "--checks",
                checks,
                "--seed",
                "1",
                "--max-examples",
                "50",
                "--no-color",
            ])
            // Its answer never ends.
            .args(["--exclude-path", "/events"])
            .args([
                "--header",
                &format!("Authorization: {}", bearer(&token)),
                "--header",
                "X-Gitlab-Token: hook",
            ]),
    );
    assert!(run.code == Some(0) && run.stdout.contains(" passed"), "{}{}", run.stdout, run.stderr);
    assert!(!server.stop().contains("panicked"));
}
