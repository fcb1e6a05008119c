"""Wrappers and checks that adapt a registered Gymnasium environment to `EnvPool`."""
