"""The built-in maze environments, their levels and the level editor."""
