"""Salt's dunder variables, as names that the plug-ins can import.

Salt's loader normally injects them into a plug-in's globals, where type checkers and linters cannot see them.
Each is a proxy, whose `value()` returns the real object of the loader that is running the plug-in.
"""

from salt.loader.dunder import __grains__, __opts__, loader_context

__all__ = ["__grains__", "__opts__", "__salt__"]

__salt__ = loader_context.named_context("__salt__")
