"""Prints, for each minion of an inventory, the pillar that a master with this configuration compiles, or `null`."""

import json
import logging
import multiprocessing
import sys
from pathlib import Path

import salt.cache
import salt.config
import salt.pillar
import salt.version
import yaml


def compile_pillar(config, minion, grains):
    options = salt.config.master_config(config)
    Path(options["cachedir"], "proc").mkdir(parents=True, exist_ok=True)
    Path(options["sock_dir"]).mkdir(parents=True, exist_ok=True)
    grains = {"id": minion, **grains}
    # Vault's policies are named after the grains that the master has cached, as it has after a minion's first request.
    if "vault" in options:
        salt.cache.factory(options).store("grains", minion, grains)
    pillar = salt.pillar.Pillar(options, grains, minion, None).compile_pillar()
    if "_errors" in pillar:
        print(pillar["_errors"], file=sys.stderr)
        return "null"
    return json.dumps(pillar, separators=(",", ":"), ensure_ascii=False)


logging.disable(logging.CRITICAL)
config, inventory = sys.argv[1:]
# Salt keeps state in its modules, so each compile gets a process of its own.
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as processes:
    for minion, grains in yaml.safe_load(Path(inventory).read_text()).items():
        print(processes.apply(compile_pillar, (config, minion, grains)))
