"""Reward scaling, weight schedules and input normalisation."""

import typing

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from wanderlust.motivation.base import MotivationSettings
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser
from wanderlust.motivation.scaling import RewardScaler
from wanderlust.utils.running_statistics import RunningMeanStd

SCALINGS = typing.get_args(MotivationSettings.model_fields["scaling"].annotation)


def make_scaler(env_count, gamma=0.99, **settings):
    return RewardScaler(MotivationSettings(**settings), (env_count,), gamma)


def make_return_std_scaler(env_count):
    return make_scaler(env_count, gamma=0.9, scaling="deviation", scale=0.3)


def make_rms_scaler(env_count):
    return make_scaler(env_count, scaling="recent", scale=100)


def test_return_accumulates_per_env():
    raw_rewards = torch.rand(7, 3)
    returns = []
    for env_index in range(3):
        running_return = 0
        for step in range(7):
            running_return = 0.9 * running_return + raw_rewards[step, env_index].item()
            returns.append(running_return)
    rewards, _ = make_return_std_scaler(3)(raw_rewards)
    assert_close(rewards, 0.3 * raw_rewards / float(np.std(returns)))
    permuted_rewards, _ = make_return_std_scaler(3)(raw_rewards[:, [2, 0, 1]])
    assert_close(permuted_rewards, rewards[:, [2, 0, 1]])


def test_return_persists_across_checkpoints():
    scaler = make_return_std_scaler(2)
    for _ in range(40):
        scaler(torch.full((5, 2), 0.5))
        state = scaler.state_dict()
        scaler = make_return_std_scaler(2)
        scaler.load_state_dict(state)
    assert_close(scaler.discounted, torch.full((2,), 0.5 / (1 - 0.9)))


def test_clip_reports_clipped_fraction():
    rewards, clipped_fraction = make_scaler(4, scale=0.25)(torch.tensor([[1.0, 2, 4, 8]]))
    assert rewards.tolist() == [[0.25, 0.5, 1, 1]]
    assert clipped_fraction == 0.25


@pytest.mark.parametrize("scaler_factory", [make_return_std_scaler, make_rms_scaler])
def test_zero_reward_stays_zero(scaler_factory):
    rewards, _ = scaler_factory(2)(torch.zeros(5, 2))
    assert not rewards.any()


def test_rms_is_clipped_moving_average():
    scaler = make_rms_scaler(3)
    mean_square = 0.0
    for rollout_number in range(1, 31):
        raw_rewards = torch.rand(40, 3) * 1e4 / rollout_number**2
        raw_rewards[0, 0] *= 1000 if rollout_number % 7 == 0 else 1
        limit = 10 * mean_square**0.5 if mean_square else np.inf
        clipped_rewards = [min(reward, limit) for reward in raw_rewards.flatten().tolist()]
        mean_square += max(1 / rollout_number, 0.3) * (np.mean(np.square(clipped_rewards)) - mean_square)
        rewards, clipped_fraction = scaler(raw_rewards)
        assert_close(rewards, (raw_rewards / mean_square**0.5).clamp(max=10), rtol=1e-4, atol=0)
        assert clipped_fraction == (rewards == 10).float().mean()


def test_rms_is_robust_to_outliers():
    scaler = make_rms_scaler(32)
    raw_rewards = torch.ones(128, 32)
    for _ in range(10):
        scaler(raw_rewards)
    raw_rewards[:14, 0] = 1e6
    rewards, _ = scaler(raw_rewards)
    assert rewards.max() == 10
    assert rewards.min() > 0.95


def test_rms_clips_outliers_with_zero_mean():
    scaler = make_rms_scaler(2)
    raw_rewards = torch.tensor([[-1.0, 1.0]]).repeat(1000, 1)
    scaler(raw_rewards)
    raw_rewards[0, 1] = 1e6
    rewards, _ = scaler(raw_rewards)
    assert rewards[1, 1] == pytest.approx(1, abs=0.02)


def test_zero_rms_does_not_clip_update():
    scaler = make_rms_scaler(1)
    scaler(torch.zeros(4, 1))
    rewards, _ = scaler(torch.full((4, 1), 7.0))
    assert_close(rewards, torch.full((4, 1), 2**0.5))


def test_squaring_precedes_scaling():
    rewards, _ = make_scaler(3, scale=0.25, square_bonus=True)(torch.tensor([[0.5, 1, 3]]))
    assert rewards.tolist() == [[0.0625, 0.25, 1]]


def test_running_mean_std_matches_full_batch():
    values = torch.randn(100, 3) * 5 + 100
    moments = RunningMeanStd((3,))
    for chunk in values.split([1, 60, 39]):
        moments.update(chunk)
    assert_close(moments.mean, values.mean(0))
    assert_close(moments.variance, values.var(0, correction=0), rtol=1e-4, atol=0)


@pytest.mark.parametrize(("mode", "expected"), [("centred", [0.4, 1.0, 0.0]), ("whitened", [2.0, 5.0, 0.0])])
def test_frames_are_normalised_per_pixel(mode, expected):
    def make_stacks(*last_frames):
        return torch.tensor([[[[9, 9, 9]], [frame]] for frame in last_frames], dtype=torch.uint8)

    normaliser = FrameNormaliser(mode, (1, 1, 3))
    normaliser.update_statistics(make_stacks([0, 0, 51], [102, 0, 51]))
    assert normaliser(make_stacks([153, 255, 51])).flatten().tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("schedule", "expected"), [("linear", [1, 0.625, 0.25, 0.25]), ("exponential", [1, 0.5, 0.25, 0.25])]
)
def test_schedule_weights_clipped_rewards(schedule, expected):
    """One step of three environments advances the schedule by three steps."""
    scaler = make_scaler(3, schedule=schedule, schedule_steps=6, schedule_end=0.25)
    rewards = torch.cat([scaler(torch.full((2, 3), 9.0))[0] for _ in range(2)])
    assert_close(rewards, torch.tensor(expected)[:, None].expand(4, 3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schedule_steps": 5}, "schedule_steps must be null, got 5"),
        ({"schedule": "linear", "schedule_end": 0}, "schedule_steps is required"),
        ({"schedule": "exponential", "schedule_steps": 5, "schedule_end": 0}, "schedule_end must be > 0"),
    ],
)
def test_invalid_schedule_raises(settings, message):
    with pytest.raises(ValueError, match=message):
        MotivationSettings(**settings)


def test_standard_scaling_is_moving_z_score():
    scaler = make_scaler(2, scaling="standard", scale=0.5)
    for _ in range(9):
        assert_close(scaler(torch.tensor([[1.0, 5]]))[0], torch.tensor([[-0.5, 0.5]]))  # mean 3, std 2
    # The mean becomes 0.7 × 3 + 0.3 × 13 = 6, and the variance 0.7 × (4 + 3²) + 0.3 × (9 + 7²) = 26.5.
    assert_close(scaler(torch.tensor([[10.0, 16]]))[0], 0.5 * torch.tensor([[4, 10]]) / 26.5**0.5)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("square_bonus", [False, True])
@pytest.mark.parametrize("excess", [False, True])
def test_scaling_is_monotonic(scaling, square_bonus, excess):
    rng = torch.Generator().manual_seed(0)
    for offset in (-5.0, -0.5, 0.0, 0.5, 5.0):
        scaler = make_scaler(4, scaling=scaling, square_bonus=square_bonus, excess=excess, scale=0.5)
        for magnitude in (1e-3, 1.0, 1e3, 0.1):
            raw_rewards = magnitude * (torch.randn(16, 4, generator=rng) ** 3 + offset)
            sorted_rewards = scaler(raw_rewards)[0].flatten()[raw_rewards.flatten().argsort()]
            assert sorted_rewards.isfinite().all()
            assert (sorted_rewards.diff() >= 0).all()


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("square_bonus", [False, True])
def test_scaling_is_symmetric_in_sign(scaling, square_bonus):
    reward_scaler = make_scaler(8, scaling=scaling, square_bonus=square_bonus)
    penalty_scaler = make_scaler(8, scaling=scaling, square_bonus=square_bonus)
    for outlier in (0.5, 0.5, 1e3, 0.5):
        raw_rewards = torch.rand(32, 8)
        raw_rewards[0, 0] = outlier
        rewards, reward_clipped_fraction = reward_scaler(raw_rewards)
        penalties, penalty_clipped_fraction = penalty_scaler(-raw_rewards)
        assert torch.equal(penalties, -rewards)
        assert penalty_clipped_fraction == reward_clipped_fraction
