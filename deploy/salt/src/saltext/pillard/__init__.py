"""The Salt extension that makes masters and minions use pillard.

Salt's loader finds six plug-ins, each named `pillard`, by the names of their folders:

- `pillar/` is the external pillar. On the master, it reads each minion's pillar from pillard.
- `executors/` is the executor. On a minion, it checks before each job that the pillar is current.
- `engines/` is the engine. On a minion, it waits for changes and has the minion daemon refresh its pillar. On a
  master, it sends the mine again to a pillard that has lost it.
- `cache/` is the cache driver. On a master, it sends each write of the mine to a pillard on another host.
- `modules/` has `pillard.call`, and the jobs that the engine and `pillard.doctor` run on a minion.
- `runners/` has the `salt-run pillard.*` commands.

The plug-ins read Salt's dunder variables and pass them on as arguments. Most of the work is in the other
modules of this package, which are ordinary Python and are not loaded by Salt's loader.

A minion asks pillard only whether its pillar has changed. It gets the new pillar from its master as usual,
because the master may merge other external pillars into it.
"""
