import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from minigrid.core.world_object import Ball, Door, Wall
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper, OneHotPartialObsWrapper
from PIL import Image

from benchmarks.minigrid import TASKS
from benchmarks.minigrid_plans import compute_best_return, find_shortest_plan
from tests.support import METHODS, compute_fingerprint, make_smoke_config, make_transitions, read_rows, start_trial
from wanderlust import Experiment, MultiEnvParallel, load_config
from wanderlust.cli import main
from wanderlust.envs.factory import describe_env
from wanderlust.envs.minigrid.wrapper import MiniGridWrapper
from wanderlust.envs.names import resolve_env_id
from wanderlust.utils.errors import UserError

DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
SHORT_RUN = {"env.count": 2, "env.max_steps": 6, "ppo.rollout": 8, "ppo.epochs": 1}


def make_env_pair(task, **options):
    """Return `task` with minigrid's one-hot wrapper, which is the reference, and with `MiniGridWrapper`."""
    env_id = resolve_env_id(f"MiniGrid-{task}-v0")
    return OneHotPartialObsWrapper(gym.make(env_id, **options)), MiniGridWrapper(gym.make(env_id, **options))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        *[(task, {}) for task in ("DoorKey-5x5", "KeyCorridorS3R2", "ObstructedMaze-1Dlhb", "LavaGapS5")],
        *[(task, {}) for task in ("Dynamic-Obstacles-5x5", "MultiRoom-N7-S4")],
        ("DoorKey-6x6", {"agent_view_size": 3}),
        ("FourRooms", {"agent_view_size": 11}),
    ],
)
def test_steps_match_reference(task, options):
    reference_env, env = make_env_pair(task, **options)
    reference_env.reset(seed=0)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(min(env.action_space.n, 6), size=120):
        expected_observation, *expected_outcome, _ = reference_env.step(action)
        observation, reward, terminated, truncated, info = env.step(action)
        assert np.array_equal(observation, 255 * expected_observation["image"].transpose(2, 0, 1))
        assert [reward, terminated, truncated] == expected_outcome
        assert (info["x"], info["y"]) == tuple(reference_env.unwrapped.agent_pos)
        if terminated or truncated:
            assert info["success"] == (reward > 0)
            reference_env.reset()
            env.reset()


def test_view_matches_reference_on_random_grids():
    rng = np.random.default_rng(0)
    env = make_env_pair("Empty-8x8")[1].unwrapped
    env.reset(seed=0)
    cells = [None] * 6 + [Wall(), Wall("red"), Ball(), Door("blue"), Door("red", True), Door("green", False, True)]
    for case_index in range(200):
        env.grid.grid = [cells[index] for index in rng.integers(len(cells), size=64)]
        env.agent_pos = tuple(rng.integers(8, size=2))
        env.agent_dir = case_index % 4
        env.carrying = Ball("red") if case_index % 3 else None
        env.see_through_walls = case_index % 10 == 0
        np.testing.assert_array_equal(env.gen_obs()["image"], type(env).gen_obs(env)["image"])


@pytest.mark.parametrize(("room_count", "max_room_size", "episode_count"), [(7, 4, 30), (7, 8, 30), (12, 10, 2)])
def test_multi_room_layouts_match_reference(room_count, max_room_size, episode_count):
    reference_env, env = (wrapper.unwrapped for wrapper in make_env_pair(f"MultiRoom-N{room_count}-S{max_room_size}"))
    for seed in [0, *[None] * (episode_count - 1)]:
        reference_env.reset(seed=seed)
        env.reset(seed=seed)
        assert env.hash() == reference_env.hash()
        assert len(env.rooms) == room_count
        assert max(max(room.size) for room in env.rooms) <= max_room_size
    assert env.max_steps == 20 * room_count


@pytest.mark.parametrize("method", METHODS)
def test_every_model_trains(method):
    with start_trial(make_smoke_config(env=DOOR_KEY, **SHORT_RUN | METHODS[method])) as trial:
        (update,) = trial.run_iteration()["updates"]
    assert method == "baseline" or update["bonus_raw"] > 0


@pytest.mark.parametrize("model", ["noveld", "ride"])
def test_episodic_counts_distinguish_codes(model):
    """One corner of a large view takes every object, colour and state code, and then repeats the first code."""
    env = make_env_pair("Empty-5x5", agent_view_size=17)[1]
    views = np.zeros((19, 17, 17, 3), np.uint8)
    views[:11, 0, 0, 0] = range(11)
    views[11:16, 0, 0, 1] = range(1, 6)
    views[16:18, 0, 0, 2] = (1, 2)
    transitions = make_transitions(torch.from_numpy(np.stack([env._encode_one_hot(view) for view in views])))
    config = make_smoke_config(env=DOOR_KEY, model=model, **{"env.count": 1, "env.kwargs.agent_view_size": 17})
    with start_trial(config) as trial:
        counter = trial.agent.curiosity.motivation.visits
    counts = []
    for step in transitions.iter_time_steps(1):
        counts.append(counter(step).item())
        counter.record_visits(step)
    assert counts == [1] * 17 + [2]


def test_resume_logs_and_video(tmp_path):
    def train_run(directory_name, step_count, worker_count=0):
        settings = {"env.max_steps": 45, "env.workers": worker_count, "model": "noveld", "steps": step_count}
        settings |= {"ppo.epochs": 1, "motivation.share": 0.05}
        config = make_smoke_config(tmp_path / directory_name, "minigrid-empty-random-5x5-v0", **settings)
        return Experiment(config).run().folder

    train_run("resumed", 128)
    directory = train_run("resumed", 768)
    assert compute_fingerprint(directory) == compute_fingerprint(train_run("uninterrupted", 768, worker_count=1))
    episodes = read_rows(directory / "episodes.csv")
    visits = read_rows(directory / "visits.csv")
    assert {(row["success"], float(row["score"]) > 0) for row in episodes} == {("0", False), ("1", True)}
    assert not {"x", "y", "info_room"} & episodes[0].keys()
    assert {(row["room"], row["x"], row["y"]) for row in visits} == {("0", x, y) for x in "123" for y in "123"}
    assert sum(int(row["steps"]) for row in visits) == 768
    assert (
        main(["test", str(directory), "--episodes", "1", "--max-steps", "3", "--video", str(tmp_path / "a.gif")]) == 0
    )
    with Image.open(tmp_path / "a.gif") as video:
        assert (np.asarray(video.convert("RGB"))[:, :630] == 0).all(-1).mean() < 0.5


@pytest.mark.parametrize("task", ["KeyCorridorS3R1", "Dynamic-Obstacles-6x6", "MultiRoom-N7-S4"])
def test_state_dict_round_trip(task):
    actions = np.random.default_rng(0).integers(3, size=(50, 2))
    env_id = f"MiniGrid-{task}-v0"
    with (
        MultiEnvParallel(env_id, 2, workers=0, max_steps=17) as source,
        MultiEnvParallel(env_id, 2, workers=0, max_steps=17) as restored,
    ):
        source.reset(seed=0)
        for step_actions in actions[:25]:
            source.step(step_actions)
        restored.load_state_dict(source.state_dict())
        for step_actions in actions[25:]:
            assert np.array_equal(source.step(step_actions)[0], restored.step(step_actions)[0])


@pytest.mark.parametrize(
    ("preset", "encoder"), [("quick", "pointwise"), ("paper", "minigrid"), ("rnd2018", "minigrid")]
)
def test_preset_encoder(preset, encoder):
    config = load_config(DOOR_KEY, "rnd", preset)
    assert config.ppo.encoder == config.motivation.encoder == encoder


def test_user_wrapper_determines_observations(register_env):
    def register_wrapped(wrapper_class):
        return register_env(lambda: wrapper_class(gym.make(resolve_env_id(DOOR_KEY))))

    assert describe_env(register_wrapped(ImgObsWrapper)).observation_space.shape == (3, 7, 7)
    with pytest.raises(UserError, match=r"contains a MissionSpace.*FilterObservation"):
        describe_env(register_wrapped(FullyObsWrapper))


def test_missing_package_error(monkeypatch):
    monkeypatch.delitem(gym.registry, DOOR_KEY, raising=False)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install minigrid"):
        resolve_env_id(DOOR_KEY)


def test_best_return_of_empty_room():
    step_count = 5  # forward, forward, right, forward, forward
    assert compute_best_return("MiniGrid-Empty-5x5-v0", 1) == pytest.approx(1 - 0.9 * step_count / 100)


def test_shortest_plan_matches_bfs():
    def get_state(env):
        return env.grid.encode().tobytes(), tuple(env.agent_pos), env.agent_dir

    initial_env = gym.make(resolve_env_id("MiniGrid-DoorKey-5x5-v0")).unwrapped
    initial_env.reset(seed=1)
    initial_env.gen_obs = lambda: None
    plan_length = len(find_shortest_plan(initial_env))
    # `step` does not use the spaces or the RNG, and copying them would dominate the running time.
    shared_objects = [initial_env.observation_space, initial_env.action_space, initial_env.np_random]
    visited_states = set()
    queue = [initial_env]
    for env in queue:
        for action in range(6):
            successor = copy.deepcopy(env, {id(shared): shared for shared in shared_objects})
            if successor.step(action)[1]:
                assert successor.step_count == plan_length > 5
                return
            if get_state(successor) not in visited_states:
                visited_states.add(get_state(successor))
                queue.append(successor)
    pytest.fail("the task has no solution")


@pytest.mark.parametrize("task", TASKS)
def test_shortest_plans_solve_tasks(task):
    env = gym.make(resolve_env_id(f"MiniGrid-{task}-v0"))
    for seed in range(5):
        env.reset(seed=seed)
        rewards = [env.step(action)[1] for action in find_shortest_plan(env.unwrapped)]
        assert rewards[-1] > 0.6 and not any(rewards[:-1])


def test_room_count_is_not_reported(tmp_path, capsys):
    config = make_smoke_config(tmp_path, "MiniGrid-Empty-5x5-v0", model="baseline", steps=128, **{"env.max_steps": 5})
    result = Experiment(config).run()
    assert main(["test", str(result.folder), "--episodes", "1"]) == 0
    assert result.rooms is None
    assert "room" not in capsys.readouterr().out.replace(str(tmp_path), "").lower()
    assert main(["plot", str(result.folder), "--kind", "heatmap", "--output", str(tmp_path / "visits.png")]) == 0
