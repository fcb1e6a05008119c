"""Trial setup: the agent factory, preflight checks, resource allocation, warm start and resume."""
