"""What Salt's compile costs, and what a run of a command does."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import salt.config
import salt.pillar


@dataclass
class Cost:
    cpu: float
    wall: float
    mebibytes: float


def of_command(command: Sequence[str | Path], out: Path) -> Cost:
    """The memory is its peak, or this process's if that is more."""
    with out.open("wb") as file:
        started, process = time.perf_counter(), subprocess.Popen(command, stdout=file)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"{command} failed")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024)


class Salt:
    """Compiles in this process, as a warm worker of a master does."""

    def __init__(self, folder: Path) -> None:
        self.inventory = json.loads((folder / "inventory.json").read_text())
        self.options, scratch = salt.config.master_config(str(folder / "master.yaml")), str(folder / "salt")
        self.options.update(cachedir=scratch, sock_dir=scratch, pki_dir=scratch, minion_data_cache=False)
        self.random = random.Random(2)
        self.pillars: dict[str, Any] = {}
        self.seconds_a_minion(1)

    def seconds_a_minion(self, sample: int) -> float:
        start = time.process_time()
        for minion in self.random.sample(list(self.inventory), sample):
            compiler = salt.pillar.Pillar(self.options, self.inventory[minion], minion, None)
            self.pillars[minion] = compiler.compile_pillar()
        return (time.process_time() - start) / sample
