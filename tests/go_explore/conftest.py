import pytest


@pytest.fixture
def few_probes(monkeypatch):
    """Shortens the initial player detection, which otherwise takes more emulator steps than a short test run."""
    monkeypatch.setattr("wanderlust.go_explore.exploration_phase._INITIAL_PROBE_COUNT", 20)
