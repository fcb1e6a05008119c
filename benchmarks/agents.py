"""Every agent on its standard small tasks, under `quick`:  python -m benchmarks.agents

Training stops at the budget, or when a validation of 25 episodes reaches the task's `threshold`. The reported score is
the mean of 100 further episodes. Each run appends a row to the output file and is not repeated, so with the stored file
this only prints the table.
"""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.common import format_markdown_table, run_missing_cases, start_single_thread_trial
from wanderlust import load_config
from wanderlust.agents.base import Agent
from wanderlust.config.agent_registry import get_agent_specs
from wanderlust.config.config import Config
from wanderlust.experiment.evaluation.phase import run_evaluation_phase
from wanderlust.experiment.trial import Trial
from wanderlust.utils.host import count_usable_cores
from wanderlust.utils.seeds import derive_seed

KEY_COLUMNS = ["task", "agent", "seed"]
VALIDATION_COUNT = 25  # over the full budget


@dataclass(frozen=True)
class Task:
    env: str
    agents: list[str]  # `agent+model` has an intrinsic reward, and `random` is the uniform policy
    threshold: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)


_DQN_AGENTS = [agent_name for agent_name, spec in get_agent_specs().items() if spec.family == "value"]
_ON_POLICY_AGENTS = ["ppo", "a2c", "paac", "actor_critic", "reinforce", "reinforce_baseline"]
TASKS = {
    "CartPole": Task("CartPole-v1", [*_DQN_AGENTS, *_ON_POLICY_AGENTS, "monte_carlo"], 495),
    "MinAtar Breakout": Task("MinAtar/Breakout-v1", ["random", "dqn", "rainbow"], settings={"steps": "150k"}),
    "Pendulum": Task("Pendulum-v1", ["ddpg", "td3", "sac", "ppo"], -150),
    "Pendulum from pixels": Task("Pixels/Pendulum-v1", ["random", "sac"]),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", ["sac", "sac+rnd"], 90),
    "MountainCar": Task("MountainCar-v0", ["sarsa"], -103),
    "Taxi": Task("Taxi-v4", ["value_iteration", "q_learning", "sarsa", "expected_sarsa", "tree_backup", "monte_carlo"]),
    "Collect, 1 agent": Task("Collect-v0", ["ppo"], 500),
    "Collect, 2 agents": Task("Collect-v0", ["ppo"], 500, {"env.agents": 2}),
    "MemoryGame": Task("MemoryGame-v0", ["memory", "ppo"], 1.0),
}


class RandomAgent(Agent):
    def act(
        self, observations: torch.Tensor, recurrent_state: torch.Tensor, episode_starts: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        return {"action": self.context.sample_actions(episode_starts)}


def make_config(task: str, agent_name: str, seed: int) -> Config:
    task_spec = TASKS[task]
    agent, _, model = (task_spec.agents[-1] if agent_name == "random" else agent_name).partition("+")
    settings: dict[str, Any] = task_spec.settings | {"env.workers": 0}
    return load_config(task_spec.env, model or "baseline", agent=agent, seed=seed, **settings)


def evaluate_policies(agent: Agent, config: Config, episode_count: int, purpose: str, step: int = 0) -> list[float]:
    """Return the mean score over `episode_count` episodes for each policy of `agent`."""
    rows = run_evaluation_phase(agent, config.env, episode_count, derive_seed(config.run.seed, purpose, step))
    return [
        statistics.fmean(row["score"] for row in rows if row["policy"] == policy) for policy in agent.get_policies()
    ]


def train_in_intervals(trial: Trial, config: Config) -> Iterator[None]:
    """Train `trial` to its budget, and yield at equal intervals."""
    for interval_number in range(1, VALIDATION_COUNT + 1):
        while trial.step < config.run.steps * interval_number / VALIDATION_COUNT:
            trial.run_iteration()
        yield


def run_case(case: tuple[str, str, int]) -> dict[str, Any]:
    config = make_config(*case)
    threshold = TASKS[case[0]].threshold
    with start_single_thread_trial(config) as trial:
        agent = trial.agent
        compute = trial.agent.compute
        agent = RandomAgent(config.learner, agent.context, None, compute) if case[1] == "random" else agent
        for _ in train_in_intervals(trial, config) if agent is trial.agent else ():
            if threshold is not None and evaluate_policies(agent, config, 25, "check", trial.step)[0] >= threshold:
                break
        score, *passive_scores = (round(mean, 2) for mean in evaluate_policies(agent, config, 100, "report"))
    measurements = {
        "score": score,
        "passive": next(iter(passive_scores), None),
        "steps": trial.step,
        "seconds": round(trial.seconds, 1),
    }
    return dict(zip(KEY_COLUMNS, case, strict=True)) | measurements


def format_table(runs: pd.DataFrame) -> str:
    def format_scores(values: pd.Series) -> str:
        return ", ".join(f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" for value in values)

    rows = []
    for (task, agent), seed_runs in runs.groupby(["task", "agent"], sort=False):
        passive_suffix = f" (passive {format_scores(seed_runs.passive)})" if seed_runs.passive.notna().any() else ""
        cost_cells = [f"{seed_runs.steps.median() / 1000:,.0f}k", f"{seed_runs.seconds.median():.0f}"]
        rows.append([task, f"`{agent}`", format_scores(seed_runs.score) + passive_suffix, *cost_cells])
    return format_markdown_table(["Task", "Agent", "Score of each seed", "Steps", "Seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS, metavar="NAME")
    parser.add_argument("--agents", nargs="+", metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--jobs", type=int, default=count_usable_cores())
    parser.add_argument("--output", type=Path, default=Path("results/agents.csv"))
    options = parser.parse_args()

    pairs = [(task, agent) for task in options.tasks for agent in TASKS[task].agents]
    cases = [(*pair, seed) for pair in pairs if pair[1] in (options.agents or pair) for seed in options.seeds]
    print(format_table(run_missing_cases(cases, KEY_COLUMNS, run_case, options.output, options.jobs)))


if __name__ == "__main__":
    main()
