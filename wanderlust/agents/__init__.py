"""Reinforcement-learning agents, with a subpackage for each family of algorithms."""
