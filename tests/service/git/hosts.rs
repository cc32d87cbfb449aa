//! Real servers for a forge's repository: sshd, and `git http-backend` behind TLS.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::Forge;
use crate::support::{Server, repository};

pub const PASSWORD: &str = "marker pass$word'\"";
pub const PASSPHRASE: &str = "marker phrase";
const MISSING: &str = "a program is missing; tools/test installs what the tests need";

pub struct Host {
    child: Child,
    pub port: u16,
    pub url: String,
}

impl Drop for Host {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Forge {
    pub fn run(&self, program: &str, args: &[&str]) {
        let output =
            Command::new(program).args(args).current_dir(self.site.path(".")).output().expect(MISSING);
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Starts it, and makes its `master` the site's remote.
    pub fn host_on_https(&self) -> Host {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                       -subj /CN=localhost -addext subjectAltName=DNS:localhost";
        self.run("openssl", &request.split(' ').collect::<Vec<_>>());
        let mut python = Command::new("python3");
        python
            .arg(repository("tests/service/git/https.py"))
            .arg(format!("deploy:{PASSWORD}"))
            .current_dir(self.site.path("."));
        let mut child = python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect(MISSING);
        let port =
            BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
        let host = Host { child, port, url: format!("https://localhost:{port}/origin.git") };
        self.configure(&[&format!("master {}", host.url)], &login());
        host
    }

    /// Serves with the test's CA, and with no proxy that the machine may have.
    pub fn serve_trusting(&self, more: &[(&str, &str)]) -> Server {
        let certificate = self.site.path("cert.pem").display().to_string();
        self.site.serve_with(
            &[&[("SSL_CERT_FILE", certificate.as_str()), ("no_proxy", "localhost")], more].concat(),
        )
    }

    /// Starts it, and makes its `master` the site's remote. The host's key is not known yet.
    pub fn host_on_ssh(&self) -> Host {
        self.run("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", "host-key"]);
        self.run("ssh-keygen", &["-q", "-t", "ed25519", "-N", PASSPHRASE, "-f", "deploy key"]);
        fs::copy(self.site.path("deploy key.pub"), self.site.path("authorized")).unwrap();
        // Only root's sshd needs this, and only root can make it.
        _ = fs::create_dir_all("/run/sshd");
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let folder = self.site.path("").display().to_string();
        self.site.write("sshd.conf", format!("ListenAddress 127.0.0.1:{port}\nHostKey {folder}host-key\nAuthorizedKeysFile {folder}authorized\nStrictModes no\nPidFile none\n"));
        let child = Command::new("/usr/sbin/sshd")
            .args(["-D", "-E", "/dev/null", "-f"])
            .arg(self.site.path("sshd.conf"))
            .spawn()
            .expect(MISSING);
        let host = Host { child, port, url: format!("ssh://127.0.0.1:{port}{folder}origin.git") };
        crate::support::eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let key = format!("[privkey: deploy key, pubkey: deploy key.pub, passphrase: {PASSPHRASE}]");
        self.configure(&[&format!("master {}: {key}", host.url)], "");
        host
    }

    pub fn know_host_key(&self, host: &Host, public_key: &str) {
        let key = fs::read_to_string(self.site.path(public_key)).unwrap();
        self.site.write("home/.ssh/known_hosts", format!("[127.0.0.1]:{} {key}", host.port));
    }
}

pub fn login() -> String {
    format!("git_pillar_user: deploy\ngit_pillar_password: {}\n", serde_json::json!(PASSWORD))
}
