"""Run saved agents: evaluation scores, rendering, video recording and feature analysis."""
