//! Paths as text, by the rules of Python's `os.path`. Nothing here looks at the disk.

/// An absolute part starts the path anew.
pub fn join<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().fold(String::new(), |path, part| match part.starts_with('/') {
        true => part.to_owned(),
        false if path.is_empty() || path.ends_with('/') => path + part,
        false => path + "/" + part,
    })
}

/// The folder and the last name.
pub fn split(path: &str) -> (&str, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    (Some(folder.trim_end_matches('/')).filter(|trimmed| !trimmed.is_empty()).unwrap_or(folder), name)
}

/// Without `.`, repeated slashes, and the `..` that can be taken out.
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

/// The normal form of a relative path, empty for the root itself, unless it leads out of the root.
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
