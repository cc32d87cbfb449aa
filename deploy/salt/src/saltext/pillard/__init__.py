"""pillard inside Salt. Salt finds its five plug-ins, each named `pillard`, by the names of their folders."""
