//! Recognises one repository behind the many spellings of its URL. A webhook may name a repository by its HTTPS
//! URL, for example, while the configuration has its ssh URL.

pub fn is_same_repository(configured: &str, announced: &str) -> bool {
    let (host, path) = host_and_path(configured);
    let (announced_host, announced_path) = host_and_path(announced);
    path == announced_path && (host == announced_host || main_host(&host) == announced_host)
}

/// A name such as `git.example.com/ops/pillar`. It is equal for all URLs of a repository, and holds no credential.
pub fn repository_name(url: &str) -> String {
    let (host, path) = host_and_path(url);
    format!("{}/{path}", main_host(&host))
}

/// Strips the prefix under which GitHub or GitLab offers ssh on port 443.
fn main_host(host: &str) -> &str {
    host.strip_prefix("ssh.").or(host.strip_prefix("altssh.")).unwrap_or(host)
}

/// Returns the host and the path in lower case, without the scheme, the user, the port or `.git`.
fn host_and_path(url: &str) -> (String, String) {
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
            assert_eq!(host_and_path(url), ("git.example.com".into(), "ops/pillar".into()), "{url}");
        }
        assert!(is_same_repository("ssh://git@ssh.example.com:443/a.git", "https://example.com/a"));
        assert!(!is_same_repository("https://other.example.com/a", "https://example.com/a"));
        assert_eq!(host_and_path("file:///srv/pillar/.git"), host_and_path("/srv/pillar"));
        assert_eq!(host_and_path("ssh://git@[::1]:22/a.git"), host_and_path("http://[::1]/a"));
    }
}
