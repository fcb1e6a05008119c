"""Replay the actions of parallel environments in a single environment, so that episodes can be rendered in sequence."""

import collections
import zlib
from collections.abc import Iterable

from torch import Tensor

from wanderlust.experience.policy_runner import CollectedStep, PolicyFn, PolicyOutputs
from wanderlust.utils.console import print_message


class ActionPlayback:
    """Queues the policy outputs in `steps`, which come from a pool of `env_count` environments.

    `steps` is consumed lazily, so rendering starts immediately. `fallback_policy` acts if a replay diverges.
    """

    def __init__(self, steps: Iterable[CollectedStep], env_count: int, fallback_policy: PolicyFn) -> None:
        self._steps = iter(steps)
        self._fallback_policy = fallback_policy
        self._has_diverged = False
        # One queue per environment, of (observation checksum, batched policy outputs, row in that batch).
        self._queues = [collections.deque[tuple[int, PolicyOutputs, int]]() for _ in range(env_count)]

    def make_policy(self, env_index: int) -> PolicyFn:
        """Return a policy that replays the outputs for environment `env_index` as long as the observations match."""

        def select_action(observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
            if not self._has_diverged and self._fill_queue(env_index):
                checksum, outputs, row = self._queues[env_index].popleft()
                if [checksum] == _compute_checksums(observations):
                    return {name: values[row : row + 1] for name, values in outputs.items()}
            if not self._has_diverged:
                print_message(
                    "  Note: this environment is not deterministic given a seed, so episodes vary for the same seed."
                )
            self._has_diverged = True
            return self._fallback_policy(observations, recurrent_state, episode_starts)

        return select_action

    def drain_steps(self) -> None:
        """Consume the remaining steps, so that the pool can be reused."""
        collections.deque(self._steps, maxlen=0)

    def _fill_queue(self, env_index: int) -> bool:
        """Consume steps until the queue of `env_index` has an entry. Return False if the steps are exhausted."""
        while not self._queues[env_index]:
            if (step := next(self._steps, None)) is None:
                return False
            for row, checksum in enumerate(_compute_checksums(step.policy_call.observations)):
                self._queues[step.rows.start + row].append((checksum, step.policy_call.outputs, row))
        return True


def _compute_checksums(observations: Tensor) -> list[int]:
    return [zlib.crc32(observation.tobytes()) for observation in observations.cpu().numpy()]
