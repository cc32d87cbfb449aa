"""Times the refusal of files that would run for ever or fill the memory, under a cap of 1 GiB.

Exits 1 if one is not refused by name within 5 s, or if the large honest file does not compile.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AIM_SECONDS = 5
CAP_BYTES = 1 << 30
LOOP = "{% for _ in range(99999) %}{% for _ in range(99999) %}BODY{% endfor %}{% endfor %}"
DOUBLING = "{% set n = namespace(x=START) %}{% for _ in range(99) %}{% set n.x = STEP %}{% endfor %}"
RUNAWAY = {
    "an endless loop": LOOP.replace("BODY", ""),
    "endless output": LOOP.replace("BODY", "- a\n"),
    "a list that grows": "{% set all = [] %}" + LOOP.replace("BODY", "{% do all.append({'a': [1]}) %}"),
    "a doubling string": DOUBLING.replace("START", "'x'").replace("STEP", "n.x ~ n.x"),
    "a doubling list": DOUBLING.replace("START", "[1]").replace("STEP", "n.x + n.x"),
    "many large strings": "{% set all = [] %}" + LOOP.replace("BODY", "{% do all.append('x' * 60000000) %}"),
    "costly searches": LOOP.replace("BODY", "{% do ('a' * 14) | regex_search('(a*)*\\\\1b') %}"),
    "an alias bomb": "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)),
    "dense YAML": "a: [{{ '[],' * 20000000 }}]",
}
HONEST = """users:
{% for n in range(50000) %}
  user{{ n }}: {uid: {{ n }}, home: /home/user{{ n }}, groups: [staff, ssh], key: {{ n | string | sha256 }}}
{% endfor %}"""


def compile_file(binary: Path, sls: str) -> tuple[float, subprocess.CompletedProcess[str]]:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))

    with tempfile.TemporaryDirectory() as root:
        Path(root, "top.sls").write_text("base: {'*': [main]}")
        Path(root, "main.sls").write_text(sls)
        command, start = [str(binary), "compile", "--root", root, "web1"], time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)
        return time.perf_counter() - start, done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    seconds, done = compile_file(binary, HONEST)
    is_met = done.returncode == 0
    print(f"{'50,000 users':20} {seconds:4.1f} s  {'compiled' if is_met else done.stderr}")
    for name, sls in RUNAWAY.items():
        seconds, done = compile_file(binary, sls)
        is_met &= done.returncode == 1 and "main.sls" in done.stderr and seconds <= AIM_SECONDS
        print(f"{name:20} {seconds:4.1f} s  {done.stderr.rpartition('/')[2].partition(';')[0].strip()}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
