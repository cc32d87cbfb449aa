"""Sends the master's mine, cached grains and accepted keys to a pillard that cannot read them from its disk.

The master's files are the original, and pillard has a copy. `entries` reads the files in the form in which
they are sent, and `servers` makes the requests.

`writes` sends each write before it changes the file. Both happen under one lock that all the master's
processes share, so pillard gets the writes in the order in which the files do. The file changes even if no
server takes the write, and `state` then records that the server has missed something.

`sync` repairs a copy that has missed something or that pillard has lost. It compares digests and sends what
differs. The engine looks for that need every few seconds, and a write or a pillar request acts on it too.

The servers in `url` may be replicas that share Valkey, or be separate. Replicas answer with the same epoch,
so a write goes to one server of each epoch.
"""
