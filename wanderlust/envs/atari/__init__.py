"""Atari 2600 environments on the Arcade Learning Environment (ALE)."""
