"""The API's use of torch's global random number generators."""

from concurrent.futures import ThreadPoolExecutor

import torch

from tests.support import compute_fingerprint, make_smoke_config
from wanderlust import Experiment, load_policy


def test_threaded_trials_match_serial_trial(tmp_path):
    def train_and_act(run_name):
        result = Experiment(make_smoke_config(tmp_path, "CartPole-v1", name=run_name, steps=384)).run()
        policy = load_policy(result)
        for _ in range(20):
            policy.act(policy.observation_space.sample())
        return compute_fingerprint(result.folder)

    expected = train_and_act("serial")
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(train_and_act, ["first", "second", "third"])) == [expected] * 3


def test_cpu_trial_does_not_seed_cuda(tmp_path, monkeypatch):
    cuda_seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", cuda_seeds.append)
    monkeypatch.setattr(torch.cuda, "manual_seed", cuda_seeds.append)
    experiment = Experiment(make_smoke_config(tmp_path, "CartPole-v1", steps=128, **{"run.eval_every": 128}))
    experiment.run()
    experiment.test(episodes=1)
    assert cuda_seeds == []
