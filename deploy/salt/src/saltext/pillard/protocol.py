"""The keys and values by which the extension on a minion and the extension on its master communicate.

They travel inside Salt's own pillar requests and replies. Masters and minions are upgraded separately, so
changing one of these values breaks a fleet that runs both versions.
"""

# The pillar key that holds the pillar's ETag. The minion cannot compute the ETag from its copy, because Salt
# adds to that copy.
ETAG_KEY = "_pillard"

# The option by which a job tells the master what to do if the job requests a pillar and pillard cannot
# answer. It is sent through `pass_to_ext_pillars`, and is `refuse` or `stale`.
ON_ERROR_OPTION = "pillard_on_error"

# When a job fetches its pillar, it sends a random id under this key. The master copies the id into the
# pillar, which proves that the pillar was not cached, and the job removes it again.
FETCH_ID_KEY = "_pillard_fetch"

# The data of the `pillar_refresh` event when the executor or the engine fires it. `clean_cache` is the only
# field that the daemon passes on to the master, so the master uses this value to tell such a refresh from
# `saltutil.refresh_pillar`.
REFRESH_EVENT_DATA = {"clean_cache": "pillard"}

# A master in shadow mode adds this key beside `FETCH_ID_KEY`, to tell the job that Salt compiled the pillar
# intentionally, and not because the external pillar is missing.
SHADOW_KEY = "_pillard_shadow"
