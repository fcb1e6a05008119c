"""The no-progress timeout, whose config key is `env.patience`."""

import numpy as np
import pytest

from tests.support import SMALL_FRAMES, make_smoke_config, start_trial
from wanderlust.envs.atari.no_progress_timeout import NoProgressTimeout

DARK_FRAME = np.zeros((20, 20), np.uint8)
BRIGHT_FRAME = np.full((20, 20), 200, np.uint8)
SPRITE_FRAME = np.pad(np.full((4, 4), 255, np.uint8), (0, 16))  # differs from DARK_FRAME in 4% of the pixels


@pytest.mark.parametrize(
    ("get_frame", "scoring_steps", "expected_step"),
    [
        pytest.param(lambda step: DARK_FRAME, [], 20, id="no progress"),
        pytest.param(lambda step: SPRITE_FRAME, [], 20, id="sprite change"),
        pytest.param(lambda step: DARK_FRAME, [15, 30], 50, id="score"),
        pytest.param(lambda step: BRIGHT_FRAME if step >= 16 else DARK_FRAME, [], 36, id="new scene"),
        pytest.param(lambda step: BRIGHT_FRAME if step // 16 % 2 else DARK_FRAME, [], 36, id="revisited scene"),
    ],
)
def test_timeout_expiry_step(get_frame, scoring_steps, expected_step):
    timeout = NoProgressTimeout(timeout_steps=20)
    timeout.reset(DARK_FRAME)
    expired_steps = (step for step in range(1, 200) if timeout.record_step(get_frame(step), step in scoring_steps))
    assert next(expired_steps) == expected_step


def test_timeout_continues_after_restore(atari_factory):
    env = atari_factory("MontezumaRevenge", frame_size=84, patience=30)
    restored_env = atari_factory("MontezumaRevenge", frame_size=84, patience=30)
    env.reset(seed=0)
    assert not any(env.step(0)[3] for _ in range(29))
    restored_env.load_state_dict(env.state_dict())
    _, _, terminated, truncated, info = restored_env.step(0)
    assert not terminated
    assert truncated
    assert info["game_over"]
    restored_env.reset()
    assert not restored_env.step(0)[3]


def test_evaluation_has_no_timeout():
    settings = SMALL_FRAMES | {"env.patience": 10, "env.max_steps": 25, "env.count": 1}
    with start_trial(make_smoke_config(env="MontezumaRevenge", model="baseline", **settings)) as trial:
        assert [episode["length"] for episode in trial.run_iteration()["episodes"]] == [10, 10, 10]
        assert [episode["length"] for episode in trial.run_evaluation(1)] == [25]


@pytest.mark.parametrize(("extrinsic_weight", "expected"), [(1, 1500), (0, None)])
def test_timeout_requires_extrinsic_reward(extrinsic_weight, expected):
    # The timeout depends on the score, which must not influence purely intrinsic training.
    assert make_smoke_config(env="Pong", ppo={"game_weight": extrinsic_weight}).env.patience == expected


@pytest.mark.parametrize(
    ("agent", "model", "expected"), [("ppo", "pixel_count", 400), ("ppo", "rnd", 1500), ("a2c", "pixel_count", None)]
)
def test_default_timeout(agent, model, expected):
    assert make_smoke_config(env="Pong", agent=agent, model=model).env.patience == expected
