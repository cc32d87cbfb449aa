#!/usr/bin/env python3
"""Prints the chart's value `pillar.files` for a pillar tree, with all its subdirectories.

`kubectl create configmap --from-file` would leave the subdirectories out.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# This is the most that Kubernetes stores in one ConfigMap.
MAX_BYTES = 1 << 20
USE_GIT = "serve the tree from git with `pillar.git`"


def files_below(directory: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows symbolic links as Salt does, because a ConfigMap cannot hold one."""
    if directory.resolve() in parents:
        sys.exit(f"{directory} is a link to a directory that contains it; remove the link")
    for path in sorted(directory.iterdir()):
        if path.name == ".git":
            continue
        if path.is_dir():
            yield from files_below(path, (*parents, directory.resolve()))
        elif path.is_file():
            yield path


def read_tree(root: Path) -> dict[str, str]:
    files, size = {}, 0
    for path in files_below(root):
        size += path.stat().st_size
        if size > MAX_BYTES:
            sys.exit(f"with {path}, the tree has more than the 1 MiB that a ConfigMap holds; {USE_GIT}")
        try:
            files[str(path.relative_to(root))] = path.read_bytes().decode()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            sys.exit(f"{path}:{line}: the file is not UTF-8; save it as UTF-8, remove it, or {USE_GIT}")
    if not files:
        sys.exit(f"{root} has no files; give the directory that has top.sls")
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the directory that has top.sls, such as /srv/pillar")
    try:
        files = read_tree(parser.parse_args().root)
    except OSError as error:
        sys.exit(f"{error.filename} cannot be read: {error.strerror}; check the path and its permissions")
    values = json.dumps({"pillar": {"files": files}}, ensure_ascii=False, indent=2)
    # Helm reads this as YAML, which takes neither JSON's surrogate pairs nor a bare byte order mark or control character.
    values = re.sub("[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", values)
    sys.stdout.buffer.write(f"{values}\n".encode())


if __name__ == "__main__":
    main()
