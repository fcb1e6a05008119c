"""Agents with a Q-table, optionally with tile coding. They always train on the CPU."""
