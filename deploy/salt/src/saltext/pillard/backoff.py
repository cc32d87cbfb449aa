"""Exponential backoff for retries: the delay doubles after each failure, up to a maximum."""

import random


class Backoff:
    def __init__(self, initial_seconds: float, max_seconds: float) -> None:
        self._initial_seconds = initial_seconds
        self._max_seconds = max_seconds
        self._current_seconds = initial_seconds

    def delay(self) -> float:
        """Returns the seconds to wait, with jitter so that a fleet's minions do not all retry at once."""
        return random.uniform(self._current_seconds / 2, self._current_seconds)

    def increase(self) -> None:
        self._current_seconds = min(self._current_seconds * 2, self._max_seconds)

    def reset(self) -> None:
        self._current_seconds = self._initial_seconds
