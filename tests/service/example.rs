//! The site in `examples/` gives what the README says.

use serde_json::json;

use crate::support::{Server, Site, repository};

#[test]
fn the_example_answers_as_the_readme_shows() {
    let scratch = Site::new(&[]);
    let server = Server::start(
        scratch
            .pillard(&["serve", "--listen", "127.0.0.1:0", "--config"])
            .arg(repository("examples/master.yaml")),
    );
    for (path, expected) in [
        ("x/pillar?key=a:b", json!("it works")),
        ("web1/pillar?key=nginx:port", json!(80)),
        ("web2/pillar?key=nginx", json!({"port": 80, "user": "nginx", "workers": 16, "canary": true})),
        ("db1/pillar?key=firewall:open_ports", json!([22, 5432])),
        ("web1/pillar?key=database:name&pillarenv=dev", json!("shop_dev")),
    ] {
        assert_eq!(server.get(&format!("/minions/{path}")).json(), expected, "{path}");
    }
    let status = server.status();
    assert_eq!(
        (&status["failing"], &status["warnings"], &status["counts"]["minions_awaiting_grains"]),
        (&json!([]), &json!([]), &json!(0))
    );
}
