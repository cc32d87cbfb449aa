//! Paths as text, by the rules of Python's `os.path`. Nothing here looks at the disk.

/// Python's `os.path.join`. An absolute part discards the parts before it.
pub fn join<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().fold(String::new(), |path, part| match part.starts_with('/') {
        true => part.to_owned(),
        false if path.is_empty() || path.ends_with('/') => path + part,
        false => path + "/" + part,
    })
}

/// Python's `os.path.split`, which gives the folder and the last component.
pub fn split(path: &str) -> (&str, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    (Some(folder.trim_end_matches('/')).filter(|trimmed| !trimmed.is_empty()).unwrap_or(folder), name)
}

/// Python's `os.path.normpath`. It removes `.`, repeated slashes and each `..` that it can. As POSIX requires,
/// exactly two leading slashes are kept.
pub fn normalize(path: &str) -> String {
    let root = match path.len() - path.trim_start_matches('/').len() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let mut normal = root.to_owned();
    for step in path.split('/').filter(|step| !matches!(*step, "" | ".")) {
        let steps = &normal[root.len()..];
        match step {
            ".." if steps.is_empty() && !root.is_empty() => {}
            ".." if !matches!(split(steps).1, "" | "..") => {
                normal.truncate(root.len() + split(steps).0.len())
            }
            _ if steps.is_empty() => normal += step,
            _ => normal.extend(["/", step]),
        }
    }
    if normal.is_empty() { ".".into() } else { normal }
}

/// Normalizes a path that is relative to a root, giving an empty string for the root itself. Returns `None` if the
/// path is absolute or leads out of the root.
pub fn below_root(path: &str) -> Option<String> {
    match normalize(path) {
        normal if normal == "." => Some(String::new()),
        normal => (!matches!(normal.split('/').next(), Some("" | ".."))).then_some(normal),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn normalizes_as_python_does() {
        for (path, normal) in [
            ("", "."),
            ("a/..", "."),
            ("a//b/./c/", "a/b/c"),
            ("../../a/../b", "../../b"),
            ("a/b/../../../c", "../c"),
            ("/../a/b/..", "/a"),
            ("//a/../..", "//"),
            ("///a", "/a"),
        ] {
            assert_eq!(super::normalize(path), normal, "{path}");
        }
    }
}
