"""Speed and memory on Montezuma's Revenge, as Markdown tables:  python -m benchmarks.speed

It needs the `dev` extra and an otherwise idle machine. Each measurement runs in a fresh process.
"""

import argparse
import contextlib
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import psutil

from benchmarks import baselines, workloads
from benchmarks.common import GAME, METHODS, format_markdown_table
from wanderlust import load_config
from wanderlust.config.config import Config, replace_run_settings
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.host import count_usable_cores
from wanderlust.utils.processes import limit_openmp_spinning

# Fewer environments and shorter rollouts than the presets have, but full minibatches, so the work per step is equal.
SHORT_ROLLOUTS: dict[str, dict[str, Any]] = {
    "quick": {},
    "paper": {"env.count": 32, "ppo.rollout": 16},
    "rnd2018": {"env.count": 32},
}

OTHER_GAMES = ("Gravitar", "Seaquest", "Solaris")  # with more of the screen in motion


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.compute = ComputeConfig.resolve(options.device)
        self._process_context = multiprocessing.get_context("forkserver")  # the server imports torch only once
        self._process_context.set_forkserver_preload(["benchmarks.workloads", "torch._dynamo"])

    def make_config(self, preset: str, method: str, **settings: Any) -> Config:
        overrides = {"env": GAME, "preset": preset, "device": self.options.device} | METHODS[method] | settings
        if hasattr(load_config(**overrides).motivation, "warmup"):
            overrides["motivation.warmup"] = 0
        return load_config(**overrides)

    def run_in_subprocess(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        """Return the result of `function`, and the peak resident memory of its process tree in GB."""
        peak_bytes = 0
        with ProcessPoolExecutor(1, self._process_context, initializer=_suppress_stdout) as pool:
            process = psutil.Process(pool.submit(os.getpid).result())
            future = pool.submit(function, *arguments)
            while not future.done():
                with contextlib.suppress(psutil.Error):
                    resident_bytes = [
                        member.memory_info().rss for member in (process, *process.children(recursive=True))
                    ]
                    peak_bytes = max(peak_bytes, sum(resident_bytes))
                time.sleep(0.25)
        return future.result(), peak_bytes / 1e9

    def time_training(self, config: Config) -> tuple[dict[str, float], float]:
        return self.run_in_subprocess(workloads.measure_training, config, self.options.repeats, self.options.seconds)

    def measure_environments(self) -> str:
        rates = self.run_in_subprocess(baselines.compare_environment_rates, 32, self.options.repeats)[0]
        rows = [[name, f"{rate:,.0f}", f"{rates['MultiEnvParallel'] / rate:.2f}×"] for name, rate in rates.items()]
        return format_markdown_table(["32 environments", "Steps/s", "MultiEnvParallel against it"], rows)

    def measure_libraries(self) -> str:
        config = self.make_config("rnd2018", "baseline", **{"env.count": 32, "ppo.rollout": 32, "ppo.minibatch": 256})
        rates = {f"Wanderlust in {self.compute.precision}": self.time_training(config)[0]["rate"]}
        if self.compute.bf16:
            rates["Wanderlust in fp32"] = self.time_training(replace_run_settings(config, precision="fp32"))[0]["rate"]
        for name, tune_allocator in (("Stable-Baselines3", False), ("Stable-Baselines3, our allocator", True)):
            rates[name], _ = self.run_in_subprocess(
                baselines.measure_sb3_ppo_rate, config, self.options.repeats, tune_allocator
            )
        rows = [[name, f"{rate:,.0f}", f"{rate / rates['Stable-Baselines3']:.2f}×"] for name, rate in rates.items()]
        return format_markdown_table(["Plain PPO", "Steps/s", "Against Stable-Baselines3"], rows)

    def measure_dqn(self) -> str:
        dqn_settings = {"rollout": 400, "warmup": 400, "capacity": 20_000, "epsilon_steps": 0, "max_grad_norm": 10}
        config = load_config(GAME, agent="dqn", preset="paper", dqn=dqn_settings, device=self.options.device)
        wanderlust_rates = []
        sb3_rates = []
        for _ in range(3):  # interleaved, so that both libraries are measured under the same load
            wanderlust_rates.append(self.time_training(config)[0]["rate"])
            sb3_rates.append(self.run_in_subprocess(baselines.measure_sb3_dqn_rate, config, self.options.repeats)[0])
        rates = {"Wanderlust": statistics.median(wanderlust_rates), "Stable-Baselines3": statistics.median(sb3_rates)}
        rows = [[name, f"{rate:,.0f}", f"{rate / rates['Stable-Baselines3']:.2f}×"] for name, rate in rates.items()]
        return format_markdown_table(["DQN", "Steps/s", "Against Stable-Baselines3"], rows)

    def measure_maze(self) -> str:
        rate = self.run_in_subprocess(workloads.measure_maze_rate, 256, self.options.repeats)[0]
        return format_markdown_table(["`Maze` alone, on one core", "Steps/s"], [["256 environments", f"{rate:,.0f}"]])

    def measure_methods(self) -> str:
        presets = self.options.presets
        methods = self.options.methods
        cases = {f"`{preset}` `{name}`": (preset, name, GAME) for preset in presets for name in methods}
        return self._format_phase_table("Preset and method", cases)

    def measure_games(self) -> str:
        return self._format_phase_table("`quick` `cnd`", {game: ("quick", "cnd", game) for game in OTHER_GAMES})

    def _format_phase_table(self, title: str, cases: dict[str, tuple[str, str, str]]) -> str:
        rows = []
        for name, (preset, method, game) in cases.items():
            timings, memory_gb = self.time_training(
                self.make_config(preset, method, env=game, **SHORT_ROLLOUTS[preset])
            )
            timings["motivation"] = timings.get("motivation", 0) + timings.get("encoder", 0)
            phase_microseconds = [
                1e6 * timings.get(key, 0) / timings["size"] for key in ("collect", "price", "policy", "motivation")
            ]
            rows.append(
                [name, *(f"{value:,.0f}" for value in (timings["rate"], *phase_microseconds)), f"{memory_gb:.1f}"]
            )
            print(*rows[-1], file=sys.stderr, flush=True)
        return format_markdown_table([title, "Steps/s", "Collect µs", "Reward µs", "Policy µs", "Model µs", "GB"], rows)

    def measure_scaling(self) -> str:
        def time_iteration(env_count: int, rollout_length: int) -> float:
            config = self.make_config("quick", "cnd", **{"env.count": env_count, "ppo.rollout": rollout_length})
            return float(env_count * rollout_length / self.time_training(config)[0]["rate"])

        base_seconds = time_iteration(8, 32)
        two_trial_settings = {"env": GAME, "trials": 2, "steps": 12_288, "motivation.warmup": 0}
        rows = [
            ["Time for 10× the environments (8 → 80)", f"{time_iteration(80, 32) / base_seconds:.1f}×"],
            ["Time for 10× the steps (32 → 320)", f"{time_iteration(8, 320) / base_seconds:.1f}×"],
        ]
        for job_count in (1, 2):
            rate = self.run_in_subprocess(
                workloads.measure_total_rate, two_trial_settings | {"jobs": job_count, "device": self.options.device}
            )[0]
            rows.append([f"Steps/s of two trials with `--jobs {job_count}`", f"{rate:,.0f}"])
        return format_markdown_table(["`quick` `cnd`", "Measured"], rows)

    def measure_memory(self) -> str:
        config = self.make_config("paper", "cnd", **{"ppo.epochs": 1})  # further epochs allocate nothing
        seconds, memory_gb = self.run_in_subprocess(workloads.measure_checkpoint_seconds, config)
        checkpoint_cost = f"{seconds:.1f} s, {seconds / config.run.checkpoint_seconds:.2%} of the checkpoint interval"
        rows = [["Peak memory with workers", f"{memory_gb:.2f} GB"], ["A checkpoint", checkpoint_cost]]
        return format_markdown_table(["`paper` `cnd` at full size", "Measured"], rows)


def _suppress_stdout() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    parts = ["environments", "libraries", "dqn", "maze", "methods", "games", "scaling", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--presets", nargs="+", choices=SHORT_ROLLOUTS, default=list(SHORT_ROLLOUTS))
    parser.add_argument(
        "--methods", nargs="+", choices=METHODS, default=["baseline", "rnd", "cnd", "pixel_count"], metavar="NAME"
    )
    parser.add_argument("--repeats", type=int, default=3, help="timed iterations, after one warm-up iteration")
    parser.add_argument("--seconds", type=float, default=60, help="time limit for starting further iterations")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    limit_openmp_spinning()
    benchmark = Benchmark(options)
    print(f"{benchmark.compute.device_name}, {count_usable_cores()} cores, {benchmark.compute.precision}")
    for part in options.parts:
        print(f"\n{getattr(benchmark, f'measure_{part}')()}", flush=True)


if __name__ == "__main__":
    main()
