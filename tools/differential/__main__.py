"""Generates SLS files and whole sites from a seed, and compares pillard's answers with real Salt's.

    PYTHONPATH=tools tools/with-salt python -m differential target/debug/pillard --seed 7 --files 20000 --imports 3000 --trees 500

Each difference is printed as a case for `tests/conformance/`, and makes the exit status 1.
pillard is set to the release of the Salt that runs this.
"""

import argparse
import collections
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import salt.config
import salt.pillar
import yaml

import record
from differential import expressions, files, imports, trees

BATCH = 1000
Answer = dict[str, Any]
# A case, Salt's answer, and pillard's.
Trial = tuple[dict[str, Any], Answer, Answer]


def compile_with_pillard(binary: Path, root: Path, arguments: list[str]) -> subprocess.CompletedProcess[str]:
    command = [str(binary), "compile", "--config", str(root / "master.yaml"), *arguments]
    variables = {
        **os.environ,
        "PILLARD_CACHE_DIR": str(root / "cache"),
        "PILLARD_SALT_VERSION": str(record.RELEASE),
    }
    done = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    if done.returncode not in (0, 1) or "panicked" in done.stderr:
        sys.exit(f"pillard crashed: {done.stderr[done.stderr.find('panicked') :][:2000]}")
    return done


def served(pillar: Any) -> Answer:
    """What JSON cannot hold, pillard refuses on purpose."""

    def without_collisions(pairs: list[tuple[str, Any]]) -> Any:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("keys collide")
        return dict(pairs)

    try:
        text = json.dumps(pillar, default=record.bytes_as_text, allow_nan=False)
        return {"pillar": json.loads(text, object_pairs_hook=without_collisions)}
    except (TypeError, ValueError) as error:
        return {"error": str(error)}


def try_files(binary: Path, sources: dict[str, str]) -> Iterator[Trial]:
    """Each file is the whole pillar of a minion of its name, so one run of each program compiles all."""
    shared = {f"pillar/{name}": text for name, text in (files.SHARED | imports.SHARED).items()}
    site = {
        "master.yaml": record.DEFAULT_CONFIG
        + "pillard: {inventory: inventory.json, inventory_complete: true}\n",
        "inventory.json": json.dumps(dict.fromkeys(sources, expressions.GRAINS)),
        "pillar/top.sls": "base: {'*': [{{ grains.id }}]}",
        **{f"pillar/{name}.sls": text for name, text in sources.items()},
    }
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        record.unpack({"files": site | shared}, root)
        done = compile_with_pillard(binary, root, ["--all"])
        answers = {
            line["id"]: {"pillar": line["pillar"]} for line in map(json.loads, done.stdout.split("\n")[:-1])
        }
        causes = dict(
            line.split(": ", 2)[1:] for line in done.stderr.split("\n") if line.startswith("error: ")
        )
        options = salt.config.master_config(str(root / "master.yaml"))
        options.update(cachedir=folder, pillar_safe_render_error=False)

        def new_compiler() -> Any:
            return salt.pillar.Pillar(options, json.loads(json.dumps(expressions.GRAINS)), "minion", None)

        def salts_answer(name: str) -> Answer:
            data, _, errors = compiler.render_pstate(name, "base", {})
            return {"error": errors[0][:300]} if errors else served(data or {})

        compiler = new_compiler()
        for name, text in sources.items():
            got = answers.get(name) or {"error": causes[name]}
            # An earlier file may have changed the grains that all share here.
            if verdict(expected := salts_answer(name), got) == "different":
                compiler = new_compiler()
                expected = salts_answer(name)
            used = {path: content for path, content in shared.items() if Path(path).name in text}
            case: dict[str, Any] = {"sls": text, "files": used}
            case["minions"] = [{"id": "web1", "grains": expressions.GRAINS if "grains" in text else {}}]
            yield case, expected, got


def try_tree(binary: Path, case: dict[str, Any]) -> Trial:
    [minion], [expected] = case["minions"], record.answers(case)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        record.unpack(case, root)
        (root / "grains.json").write_text(json.dumps(minion["grains"]))
        asked = [f"--{name}={minion[name]}" for name in ("pillarenv", "saltenv") if name in minion]
        done = compile_with_pillard(binary, root, [f"--grains={root}/grains.json", *asked, minion["id"]])
    return case, expected, {"error": done.stderr} if done.returncode else {"pillar": json.loads(done.stdout)}


def trials(args: argparse.Namespace) -> Iterator[Trial]:
    chance = random.Random(args.seed)
    for first in range(0, args.files, BATCH):
        numbers = range(first, min(first + BATCH, args.files))
        yield from try_files(args.binary, {f"f{number}": files.generate(chance) for number in numbers})
    if args.imports:
        yield from try_files(args.binary, {f"i{n}": imports.generate(chance) for n in range(args.imports)})
    for _ in range(args.trees):
        yield try_tree(args.binary, trees.generate(chance))


def verdict(expected: Answer, got: Answer) -> str:
    # The older releases do not require the library that parses such a date.
    if "installing timelib" in expected.get("error", ""):
        return "Salt lacks timelib"
    if "error" in expected:
        return "both refuse" if "error" in got else "different"
    # Salt's `yaml` writes NULL for what is not data.
    if any(
        words in got.get("error", "")
        for words in (
            "does not support",
            "needs Python",
            "`yaml`: expected plain data",
            "_params`: expected plain",
        )
    ):
        return "refused on purpose"
    if " at 0x" in json.dumps(expected):
        return "an address in Salt's answer"
    return "equal" if json.dumps(expected) == json.dumps(got) else "different"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--imports", type=int, default=300)
    parser.add_argument("--trees", type=int, default=40)
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    args, counts = parser.parse_args(), collections.Counter[str]()
    for number, (case, expected, got) in enumerate(trials(args)):
        counts[outcome := verdict(expected, got)] += 1
        if outcome == "different":
            print(f"# salt:    {json.dumps(expected)}\n# pillard: {json.dumps(got)}")
            print(
                yaml.safe_dump({f"seed-{args.seed}-{number}": case}, sort_keys=False, width=10_000),
                flush=True,
            )
    print("# " + ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    # A run in which little compiles would prove little.
    sys.exit(counts["different"] > 0 or counts["equal"] * 2 < counts.total())


if __name__ == "__main__":
    main()
