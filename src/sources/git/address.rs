//! Recognises one repository behind the many spellings of its URL.

pub fn is_same_repository(configured: &str, announced: &str) -> bool {
    let ((host, path), (announced_host, announced_path)) = (identity(configured), identity(announced));
    path == announced_path && (host == announced_host || main_host(&host) == announced_host)
}

/// As in `git.example.com/ops/pillar`. It is equal for URLs of the same repository, and has no credential.
pub fn repository_name(url: &str) -> String {
    let (host, path) = identity(url);
    format!("{}/{path}", main_host(&host))
}

/// GitHub and GitLab offer ssh on port 443 under these names.
fn main_host(host: &str) -> &str {
    host.strip_prefix("ssh.").or(host.strip_prefix("altssh.")).unwrap_or(host)
}

/// The host and the path, without scheme, user, port, `.git` or case.
fn identity(url: &str) -> (String, String) {
    let url = url.trim().to_lowercase();
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None if url.starts_with('/') => ("", url.as_str()),
        // `git@host:path`, or GitLab's `[git@host:2222]:path`
        None => url.split_once("]:").or(url.split_once(':')).unwrap_or(("", &url)),
    };
    let host = authority.rsplit('@').next().unwrap_or_default();
    let without_port =
        host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|digit| digit.is_ascii_digit()));
    let host = without_port.map_or(host, |(host, _)| host).trim_matches(['[', ']']);
    let path = path.trim_matches('/');
    (host.to_owned(), path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_repository_are_equal() {
        for url in [
            "https://git.example.com/ops/pillar.git",
            "https://user:secret@Git.Example.com:8443/Ops/Pillar/",
            "git@git.example.com:ops/pillar.git",
            "git@git.example.com:/ops/pillar",
            "[git@git.example.com:2222]:ops/pillar.git",
            "ssh://git@git.example.com:2222/ops/pillar.git",
        ] {
            assert_eq!(identity(url), ("git.example.com".into(), "ops/pillar".into()), "{url}");
        }
        assert!(is_same_repository("ssh://git@ssh.example.com:443/a.git", "https://example.com/a"));
        assert!(!is_same_repository("https://other.example.com/a", "https://example.com/a"));
        assert_eq!(identity("file:///srv/pillar/.git"), identity("/srv/pillar"));
        assert_eq!(identity("ssh://git@[::1]:22/a.git"), identity("http://[::1]/a"));
    }
}
