# The runs in results/.
preset: quick
run.threads: 1
runs:
  - {env: MontezumaRevenge, model: pixel_count, trials: 3}
  - {env: Gravitar, model: pixel_count, steps: 2M, trials: 3}
  - {env: Venture, model: pixel_count, steps: 2M, trials: 3}
  - {env: PrivateEye, model: pixel_count, steps: 2M, trials: 3}
  - {env: Solaris, model: pixel_count, steps: 2M, trials: 3}
  - {env: Pitfall, model: pixel_count, steps: 2M, trials: 3}
  - {env: MontezumaRevenge, model: cnd, trials: 3}
  - {env: Gravitar, model: cnd, steps: 2M, trials: 3}
  - {env: Venture, model: cnd, steps: 2M, trials: 3}
  - {env: PrivateEye, model: cnd, steps: 2M, trials: 3}
  - {env: Solaris, model: cnd, steps: 2M, trials: 3}
  - {env: Pitfall, model: cnd, steps: 2M, trials: 3}
  - {env: MontezumaRevenge, model: rnd, steps: 2M}
  # This run never scores, so self-imitation is inactive and the preset's values of these keys give the same result.
  - {env: MontezumaRevenge, model: baseline, name: ppo-baseline-quick, steps: 2M, ppo.imitation_floor: 0,
     ppo.imitation_centring: false}
  - {env: Gravitar, model: baseline, steps: 2M}
  - {env: Venture, model: baseline, steps: 2M}
  - {env: PrivateEye, model: baseline, steps: 2M}
  - {env: Solaris, model: baseline, steps: 2M}
  - {env: Pitfall, model: baseline, steps: 2M}
  - {env: Breakout, model: baseline, steps: 400k}
  - {env: RoadRunner, agent: der}
  - {env: Maze, agent: paired, trials: 3}
  - {env: Maze, agent: dr, trials: 3}
  - {env: MiniGrid-DoorKey-8x8-v0, model: deir, steps: 250k, trials: 3}
  - {env: MontezumaRevenge, agent: go_explore, name: go_explore-search, steps: 3200k, go_explore.search_steps: 10M,
     trials: 3}
  # The exploration phases below end by step 2M, so the preset's thrift_after gives the same result.
  - &policy {env: MontezumaRevenge, agent: go_explore, name: go_explore-baseline-quick, steps: 4M,
             go_explore.thrift_after: null}
  - {<<: *policy, steps: 6012928, seed: 1}
  - {<<: *policy, steps: 6M, seed: 2}
  - {<<: *policy, name: go_explore-downscale, steps: 1M, go_explore.cells: downscale, go_explore.try_steps: 128,
     go_explore.repeat: 0.95, go_explore.longest_wait: 0}
  - &search {<<: *policy, env: Gravitar, name: go_explore-search, steps: 2M, go_explore.search_steps: 2M}
  - {<<: *search, env: Venture, steps: 1M, trials: 3}
  - {<<: *search, env: Pitfall, steps: 1M, go_explore.search_steps: 5M}
  - {<<: *search, env: Pitfall, steps: 500k, go_explore.search_steps: 5M, seed: 1, trials: 2}
  - {<<: *search, env: PrivateEye}
  - {<<: *search, env: Solaris}
