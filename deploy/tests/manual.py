"""The commands in a page of the manual, for the tests that run them."""

import re


def steps_of(page):
    """Returns a pair for each `sh` block: its commands, and the output in the `text` block after it or None."""
    blocks = re.finditer(
        r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", page.read_text(), re.DOTALL | re.MULTILINE
    )
    return [block.groups() for block in blocks]
