"""What Salt's loader gives a plug-in, by names that type checkers can follow."""

from salt.loader.dunder import __grains__, __opts__, loader_context

__all__ = ["__grains__", "__opts__", "__salt__"]

__salt__ = loader_context.named_context("__salt__")
