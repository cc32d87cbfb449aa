"""The checks of `salt-run pillard.doctor`.

`master_checks` runs in the runner and starts a job that runs `minion_checks` on each targeted minion. Both
use `server_checks` to test their own access to pillard. `mine_checks` is for a master that sends its mine.
Every check produces a `Finding`.
"""
