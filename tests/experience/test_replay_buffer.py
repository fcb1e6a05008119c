"""The replay buffer against a reference implementation, and its incremental checkpoints."""

import collections
from typing import NamedTuple

import numpy as np
import pytest
import torch

from tests.support import CPU, SMALL_FRAMES, compute_fingerprint, make_smoke_config, read_all_files, start_trial
from wanderlust import Experiment
from wanderlust.experience import replay_buffer
from wanderlust.experience.context import EnvContext
from wanderlust.experience.replay_buffer import ReplayBuffer
from wanderlust.experience.sum_tree import SumTree
from wanderlust.experience.transitions import Transitions, make_record_dtype
from wanderlust.utils.metrics import Metrics

GAMMA = 0.5


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(replay_buffer, "BLOCK_SIZE", 32)


class ReferenceStep(NamedTuple):
    episode: dict
    time_step: int  # within the episode
    slot_count: int  # written so far, including this step's


class ReferenceReplay:
    """Adds random episodes with unique frames to `buffer`, and stores them in lists. A step's action is its index."""

    def __init__(self, seed, env_count, stack_size, capacity, prioritised):
        self.rng = np.random.default_rng(seed)
        self.context = EnvContext((stack_size, 1, 2), (1, 1, 2), 2, env_count)
        self.buffer = ReplayBuffer(self.context, capacity, prioritised, CPU.device)
        self.steps = []
        self.slot_count = 0
        self._stack_size = stack_size
        self._frame_count = 0
        self._current_episodes = [None] * env_count

    def add_rollout(self, length):
        env_count = self.context.env_count
        records = np.zeros(length * env_count, make_record_dtype())
        observations = []
        terminated = []
        for row in range(len(records)):
            env_index = row % env_count
            is_start = self._current_episodes[env_index] is None or self.rng.random() < 0.02  # or an external reset
            if is_start:
                self._current_episodes[env_index] = {"frames": [self._make_frame()], "rewards": [], "terminated": False}
            episode = self._current_episodes[env_index]
            done, is_termination = self.rng.random(2) < (0.2, 0.5)
            time_step = len(episode["rewards"])
            episode["frames"].append(self._make_frame())
            episode["rewards"].append(float(self.rng.integers(8)))
            episode["terminated"] = done and is_termination
            records[row] = (2 * row, 2 * row + 1, len(self.steps), episode["rewards"][-1], env_index, is_start, done)
            observations += [self._get_stack(episode, time_step), self._get_stack(episode, time_step + 1)]
            terminated.append(episode["terminated"])
            self.slot_count += 1 + is_start
            self.steps.append(ReferenceStep(episode, time_step, self.slot_count))
            self._current_episodes[env_index] = None if done else episode
        observation_store = torch.tensor(observations, dtype=torch.uint8).permute(0, 2, 1)[:, None]
        self.buffer.add(Transitions(observation_store, records, records), records["reward"], np.array(terminated))

    def compute_expected_transition(self, step_index, n_step):
        """Return the two frame stacks, the return and the discount."""
        episode, time_step, _ = self.steps[step_index]
        rewards = episode["rewards"][time_step : time_step + n_step]
        is_terminal = episode["terminated"] and time_step + len(rewards) == len(episode["rewards"])
        discounted_return = sum(GAMMA**offset * reward for offset, reward in enumerate(rewards))
        stacks = [self._get_stack(episode, time_step), self._get_stack(episode, time_step + len(rewards))]
        return stacks, discounted_return, 0 if is_terminal else GAMMA ** len(rewards)

    def _make_frame(self):
        self._frame_count += 1
        return list(divmod(self._frame_count, 256))

    def _get_stack(self, episode, time_step):
        return [episode["frames"][max(time_step - age, 0)] for age in reversed(range(self._stack_size))]


@pytest.mark.parametrize("prioritised", [False, True])
@pytest.mark.parametrize(
    ("seed", "env_count", "stack_size", "n_step"), [(0, 1, 4, 3), (1, 5, 4, 1), (2, 3, 1, 5), (3, 7, 3, 4)]
)
def test_samples_match_reference(seed, env_count, stack_size, n_step, prioritised):
    """The buffer wraps around, and is reloaded from its state after every third rollout."""
    capacity = 60
    reference = ReferenceReplay(seed, env_count, stack_size, capacity, prioritised)
    for iteration in range(80 // env_count + 20):
        reference.add_rollout(int(reference.rng.integers(1, 5)))
        if iteration % 3 == 0:
            state = reference.buffer.state_dict()
            reference.buffer = ReplayBuffer(reference.context, capacity, prioritised, CPU.device)
            reference.buffer.load_state_dict(state)
        sample = reference.buffer.sample(1000, n_step, GAMMA, reference.rng)
        stacks = reference.buffer.frame_store.read_stacks(sample.frame_slots)[:, 0].transpose(0, 2, 1)
        step_indices, rows = np.unique(sample.actions, return_index=True)
        expired_count = reference.slot_count - capacity
        assert step_indices.tolist() == [
            index for index, step in enumerate(reference.steps) if step.slot_count > expired_count
        ]
        for step_index, row in zip(step_indices, rows, strict=True):
            actual = (stacks[[row, 1000 + row]].tolist(), sample.returns[row], sample.discounts[row])
            assert actual == reference.compute_expected_transition(step_index, n_step)
    assert reference.slot_count > reference.buffer.slot_count


def test_priorities_and_importance_weights():
    reference = ReferenceReplay(0, 1, 1, 100, prioritised=True)
    reference.add_rollout(4)
    sample = reference.buffer.sample(200, 1, GAMMA, reference.rng)
    reference.buffer.update_priorities(sample.slots, np.array([1.0, 4, 16, 0])[sample.actions])
    reference.add_rollout(1)  # a new step has the maximum priority
    sample = reference.buffer.sample(50_000, 1, GAMMA, reference.rng)
    np.testing.assert_allclose(np.bincount(sample.actions) / 50_000, np.array([1, 2, 4, 0, 4]) / 11, atol=0.007)
    weights = dict(zip(sample.actions.tolist(), sample.weights, strict=True))
    assert [weights[index] / weights[0] for index in (0, 1, 2, 4)] == pytest.approx([1, 0.5**0.5, 0.5, 0.5])
    assert sample.weights.max() == 1


def test_rollout_longer_than_block():
    reference = ReferenceReplay(0, 4, 1, 400, prioritised=True)
    for _ in range(4):
        reference.add_rollout(40)
        sampled_indices = set(reference.buffer.sample(9000, 1, GAMMA, reference.rng).actions.tolist())
        assert set(range(len(reference.steps))[-160:]) <= sampled_indices


def test_sum_tree_samples_proportionally():
    tree = SumTree(40_000)
    rng = np.random.default_rng(0)
    indices = rng.choice(40_000, 20, replace=False)
    tree.set_priorities(np.arange(40_000), 1.0)
    tree.set_priorities(np.arange(40_000), 0.0)
    tree.set_priorities(indices, np.arange(1.0, 21))
    counts = collections.Counter(tree.sample_indices(100_000, rng).tolist())
    assert set(counts) == set(indices)
    np.testing.assert_allclose([counts[index] / 100_000 for index in indices], np.arange(1, 21) / 210, atol=0.003)


def test_memory_of_million_atari_steps():
    buffer = ReplayBuffer(EnvContext((4, 84, 84), (1, 84, 84), 18, 1), 10**6, prioritised=True, device=CPU.device)
    assert 7e9 < buffer.slot_count * buffer.slot_bytes < 7.2e9


def test_sampled_stacks_match_emulator():
    settings = {
        "env.protocol": "atari100k",
        "env.max_steps": 70,
        "env.count": 2,
        "dqn.rollout": 100,
        "dqn.encoder": "tiny",
    }
    with start_trial(make_smoke_config(env="Breakout", agent="dqn", **SMALL_FRAMES, **settings)) as trial:
        trial.run_iteration()
    transitions = trial.rollout.get_transitions()
    assert transitions.ended.sum() > 2
    expected_pairs = torch.cat([transitions.observations, transitions.next_observations], dim=1).permute(0, 2, 3, 1)
    buffer = trial.agent.replayer.buffer
    stacks = buffer.frame_store.read_stacks(buffer.sample(3000, 1, 1, np.random.default_rng(0)).frame_slots)
    actual_pairs = np.concatenate(np.split(stacks, 2), axis=3)
    assert {pair.tobytes() for pair in actual_pairs} == {pair.tobytes() for pair in expected_pairs.numpy()}


def test_stored_reward_includes_intrinsic():
    with start_trial(make_smoke_config(env="Endless-v0", agent="dqn", model="count", dqn={"reward_scale": 2})) as trial:
        intrinsic_rewards = trial.agent.run_iteration(trial.collector, Metrics())
    assert intrinsic_rewards.any()
    sample = trial.agent.replayer.buffer.sample(5000, 1, 1, np.random.default_rng(0))
    rewards_by_slot = dict(zip(sample.slots.tolist(), sample.returns.tolist(), strict=True))
    expected = 2 * trial.rollout.rewards + intrinsic_rewards.numpy()
    assert [reward for _, reward in sorted(rewards_by_slot.items())] == pytest.approx(expected.ravel().tolist())


def train_rainbow(output_directory, steps):
    settings = {"capacity": 300, "encoder": "tiny", "width": 8, "update_every": 64}
    config = make_smoke_config(
        output_directory, agent="rainbow", rainbow=settings, steps=steps, **{"run.checkpoint_every": 128}
    )
    return Experiment(config).run().folder


def list_block_files(run_directory):
    return sorted(run_directory.glob("checkpoints/*.blocks"))


def test_blocks_are_written_once_and_pruned(tmp_path):
    run_directory = train_rainbow(tmp_path, 384)
    modification_times = {path: path.stat().st_mtime_ns for path in list_block_files(run_directory)}
    assert len(modification_times) == 12
    train_rainbow(tmp_path, 512)
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    train_rainbow(tmp_path, 1280)
    assert 16 < len(list_block_files(run_directory)) < 20

    # Roll back to the oldest checkpoint. The blocks of the deleted checkpoints remain, and must be overwritten.
    for path in sorted(run_directory.glob("checkpoints/step-*"))[1:]:
        path.unlink()
    list_block_files(run_directory)[-1].write_bytes(b"stale block")
    train_rainbow(tmp_path, 1408)
    expected = compute_fingerprint(train_rainbow(tmp_path / "uninterrupted", 1536))
    assert compute_fingerprint(train_rainbow(tmp_path, 1536)) == expected


def test_corrupt_block_invalidates_its_checkpoints(tmp_path, capsys):
    run_directory = train_rainbow(tmp_path, 384)
    list_block_files(run_directory)[-1].unlink()
    expected = compute_fingerprint(train_rainbow(tmp_path / "uninterrupted", 512))
    assert compute_fingerprint(train_rainbow(tmp_path, 512)) == expected
    assert "from step 256" in capsys.readouterr().out

    list_block_files(run_directory)[7].write_bytes(b"")
    expected_files = read_all_files(run_directory)
    with pytest.raises(ValueError, match="every checkpoint"):
        train_rainbow(tmp_path, 640)
    assert read_all_files(run_directory) == expected_files
    assert Experiment(make_smoke_config()).test(run_directory, episodes=1).scores == [0]
