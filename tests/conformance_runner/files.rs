//! Writes a case's files and git repositories to a folder, as `tools/record.py` does for Salt.

use std::fs;
use std::path::Path;
use std::process::Command;

use pillard::value::{Map, Value};

const DEFAULT_CONFIG: &str = "pillar_roots:\n  base:\n    - '@ROOT@/pillar'\n";
const DEFAULT_TOP: &str = "base:\n  '*':\n    - main\n";

pub fn unpack(case: &Map, root: &Path) {
    let mut files = Map::from_iter([("master.yaml", DEFAULT_CONFIG.into())]);
    if let Some(sls) = case.field("sls") {
        files.insert("pillar/top.sls", DEFAULT_TOP.into());
        files.insert("pillar/main.sls", sls.clone());
    }
    case.field("files").into_iter().for_each(|own| files.update(own.as_map().unwrap()));
    write_files(&files, root, root);
    for (name, branches) in case.field("repos").into_iter().flat_map(|repos| repos.as_map().unwrap().iter()) {
        write_repository(branches.as_map().unwrap(), &root.join(format!("repos/{name}")), root);
    }
}

/// The first branch is HEAD.
fn write_repository(branches: &Map, folder: &Path, root: &Path) {
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
        ]);
        assert!(git.args(args).output().unwrap().status.success(), "git {args:?}");
    };
    fs::create_dir_all(folder).unwrap();
    git(&["init"]);
    for (branch, files) in branches.iter() {
        git(&["switch", "--orphan", &branch.to_string()]);
        write_files(files.as_map().unwrap(), folder, root);
        git(&["add", "--all"]);
        git(&["commit", "--allow-empty", "--message", "files"]);
    }
    git(&["switch", &branches.keys().next().unwrap().to_string()]);
}

fn write_files(files: &Map, folder: &Path, root: &Path) {
    for (name, content) in files.iter() {
        let path = folder.join(name.to_string());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content {
            Value::Map(link) => std::os::unix::fs::symlink(link.field("symlink").unwrap().to_string(), path),
            Value::Bytes(bytes) => fs::write(path, bytes),
            text => fs::write(path, text.as_str().unwrap().replace("@ROOT@", root.to_str().unwrap())),
        }
        .unwrap();
    }
}
