"""Executors, which run trials in local processes, on a Ray cluster or under Slurm."""
