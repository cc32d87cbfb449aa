//! The options that Salt works out from others, or rewrites, as it loads a master configuration.

use std::path::PathBuf;

use crate::value::{Map, Value};

/// The paths that Salt moves below `root_dir`.
const BELOW_ROOT_DIR: [&str; 14] = [
    "autoreject_file",
    "autosign_file",
    "autosign_grains_dir",
    "cachedir",
    "extension_modules",
    "key_logfile",
    "log_file",
    "pidfile",
    "pki_dir",
    "sock_dir",
    "sqlite_queue_dir",
    "ssh_log_file",
    "syndic_dir",
    "token_dir",
];

/// Adds the derived options to `options`, which are the defaults with the `written` ones over them.
pub(super) fn derive(options: &mut Map, written: &Map) {
    derive_paths(options, written);
    if let Some(old_name) = written.field("environment") {
        let env = written.field("saltenv").filter(|env| !matches!(env, Value::Null)).unwrap_or(old_name);
        options.insert("saltenv", env.clone());
        options.insert("environment", env.clone());
    }
    if let Some(Value::List(backends)) = written.field("fileserver_backend") {
        let full_name = |backend: &Value| match backend.as_str() {
            Some(name @ ("git" | "hg" | "svn" | "minion")) => format!("{name}fs").as_str().into(),
            _ => backend.clone(),
        };
        options.insert("fileserver_backend", Vec::from_iter(backends.items.iter().map(full_name)).into());
    }
    if let Some(name) = written.field("hash_type").and_then(Value::as_str) {
        options.insert("hash_type", name.to_lowercase().as_str().into());
    }
}

fn derive_paths(options: &mut Map, written: &Map) {
    if let Some(cache) = path(options, "cachedir") {
        // The path of a Unix socket has to be short, so Salt moves a long `sock_dir` into the cache.
        if path(options, "sock_dir").is_some_and(|it| it.as_os_str().len() > cache.as_os_str().len() + 10) {
            options.insert("sock_dir", cache.join(".salt-unix").as_path().into());
        }
        options.insert("token_dir", cache.join("tokens").as_path().into());
        options.insert("syndic_dir", cache.join("syndics").as_path().into());
    }
    if let (Some(modules), None) = (path(written, "extension_modules"), written.field("utils_dirs")) {
        options.insert("utils_dirs", vec![Value::from(modules.join("utils").as_path())].into());
    }
    let Some(root) = path(written, "root_dir") else { return };
    for name in BELOW_ROOT_DIR {
        // A log may go to an address such as `udp://loghost`.
        let Some(path) = path(options, name).filter(|it| !it.to_string_lossy().contains("://")) else {
            continue;
        };
        let below = path.strip_prefix(&root).or(path.strip_prefix("/")).unwrap_or(&path);
        options.insert(name, root.join(below).as_path().into());
    }
}

fn path(options: &Map, name: &str) -> Option<PathBuf> {
    options.field(name)?.as_str().map(PathBuf::from)
}
