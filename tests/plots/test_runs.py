import wanderlust


def test_load_runs_adds_trial_identifiers(make_run, tmp_path):
    make_run([1, 2], seed=10)
    make_run([3], seed=2, rooms=(1, 0))
    make_run([], "cnd", lr=0.5)
    tables = wanderlust.load_runs(tmp_path)
    assert tables.runs[["label", "seed", "ppo.lr"]].to_numpy().tolist() == [
        ["ppo-cnd-quick", 0, 0.5],
        ["ppo-rnd-quick", 2, 0.1],
        ["ppo-rnd-quick", 10, 0.1],
    ]
    assert tables.episodes.groupby("seed")["score"].sum().to_dict() == {2: 3, 10: 3}
    assert tables.episodes["score"].dtype.kind in "if"
    assert (len(tables.updates), len(tables.rooms), len(tables.visits)) == (3, 4, 8)


def test_int_and_float_settings_are_equal(make_run, tmp_path):
    make_run([1], seed=0, lr=1)
    make_run([1], seed=1, lr=1.0)
    assert set(wanderlust.load_runs(tmp_path).runs["label"]) == {"ppo-rnd-quick"}
