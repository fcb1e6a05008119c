"""Tune PPO's learning rate with Optuna, and prune low-scoring trials:  python examples/optuna_pruning.py"""

import optuna

from wanderlust import Experiment, load_config


def objective(trial, **settings):
    def report_evaluation(iteration):
        if iteration.evaluation is not None:
            trial.report(iteration.evaluation, iteration.step)
            if trial.should_prune():
                iteration.stop()

    learning_rate = trial.suggest_float("lr", 1e-5, 1e-2, log=True)
    config = load_config("CartPole-v1", "baseline", name=f"lr={learning_rate}", ppo={"lr": learning_rate}, **settings)
    experiment = Experiment(config, callback=report_evaluation)
    result = experiment.run()
    if result.stopped:
        raise optuna.TrialPruned
    return experiment.test(result).mean


def run_study(trial_count=12, steps="20k", eval_every="4k", **settings):
    """Run `trial_count` trials of `steps` steps, each evaluated every `eval_every` steps, and return the study."""
    settings |= {"steps": steps, "run.eval_every": eval_every}
    sampler = optuna.samplers.TPESampler(seed=0)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=2)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(lambda trial: objective(trial, **settings), n_trials=trial_count)
    return study


if __name__ == "__main__":
    print(run_study(out="runs/search").best_params)
