"""Compares pillard with real Salt on generated files and sites. See `__main__`."""
