"""The random truncation of the second episode, which desynchronises parallel Atari environments."""

import pytest

from wanderlust.storage.migration import migrate_atari_state

LONG_TIMEOUT = 10_000  # enables the random truncation, while the no-progress timeout never expires


def run_episode(env, action=0):
    """Repeat `action` until the episode ends, and reset `env`. Return (length, truncated)."""
    for step in range(1, 10_000):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
            return step, truncated
    raise AssertionError("the episode did not end within 10,000 steps")


def run_episodes(env, seed, episode_count, action=0):
    env.reset(seed=seed)
    return [run_episode(env, action) for _ in range(episode_count)]


def test_time_limit_truncates_second_episode(atari_factory):
    env = atari_factory("Pitfall", patience=LONG_TIMEOUT, max_steps=30)
    truncation_steps = []
    for seed in [*range(8), 0]:
        first_episode, second_episode, third_episode, fourth_episode = run_episodes(env, seed, 4)
        assert first_episode == third_episode == fourth_episode == (30, True)
        truncation_steps.append(second_episode[0])
    assert min(truncation_steps) < 10
    assert 20 < max(truncation_steps) <= 30
    assert len(set(truncation_steps)) > 5
    assert truncation_steps[0] == truncation_steps[-1]


def test_game_timer_truncates_second_episode(atari_factory):
    env = atari_factory("PrivateEye", patience=LONG_TIMEOUT)
    env.reset(seed=0)
    episodes = []
    for _ in range(3):
        # Shorten the in-game countdown from 3 minutes to 10 seconds. It is stored as binary-coded decimals.
        env.core.emulator.setRAM(67, 0x00)
        env.core.emulator.setRAM(69, 0x10)
        episodes.append(run_episode(env))
    (first_length, first_truncated), (second_length, second_truncated), third_episode = episodes
    assert first_length == pytest.approx(150, abs=15)  # 15 steps per second
    assert not first_truncated
    assert second_length < first_length
    assert second_truncated
    assert third_episode == (first_length, False)


@pytest.mark.parametrize(
    ("game", "action", "options"),
    [("Breakout", 1, {"patience": LONG_TIMEOUT}), ("Pitfall", 0, {"patience": 30}), ("Pitfall", 0, {"max_steps": 60})],
    ids=["no lives left", "no-progress timeout", "timeout disabled"],
)
def test_other_episodes_are_not_truncated(atari_factory, game, action, options):
    env = atari_factory(game, frame_size=36, **options)
    for seed in range(3):
        (first_length, first_truncated), (second_length, second_truncated) = run_episodes(env, seed, 2, action)
        assert second_truncated == first_truncated
        assert second_length == pytest.approx(first_length, abs=3)  # sticky actions can delay a serve in Breakout


def test_truncation_step_is_restored(atari_factory):
    env = atari_factory("Pitfall", patience=LONG_TIMEOUT, max_steps=60)
    restored_env = atari_factory("Pitfall", patience=LONG_TIMEOUT, max_steps=60)
    full_episode = (60, True)
    env.reset(seed=1)
    first_episode_state = env.state_dict()
    run_episode(env)
    second_episode_state = env.state_dict()
    second_episode = run_episode(env)
    assert second_episode[0] < 60

    restored_env.load_state_dict(second_episode_state)
    assert run_episode(restored_env) == second_episode
    restored_env.load_state_dict(first_episode_state)
    assert [run_episode(restored_env) for _ in range(2)] == [full_episode, second_episode]

    # A checkpoint from before the random truncation existed continues without it.
    del first_episode_state["stagger"]
    restored_env.load_state_dict(migrate_atari_state(first_episode_state))
    assert [run_episode(restored_env) for _ in range(2)] == [full_episode, full_episode]
