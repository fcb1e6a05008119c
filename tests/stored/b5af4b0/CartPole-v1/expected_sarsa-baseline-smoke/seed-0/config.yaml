format: 1
agent: expected_sarsa
model: baseline
preset: smoke
env:
  id: CartPole-v1
  count: 2
  max_steps: 100
  workers: 0
  timeout: 120.0
  kwargs: {}
  multi_discrete: factored
  channel_axis: shorter
  keep_images: true
expected_sarsa:
  rollout: 32
  gamma: 0.99
  bins:
  - 4
  low:
  - -2.4
  - -3.0
  - -0.2
  - -2.0
  high:
  - 2.4
  - 3.0
  - 0.2
  - 2.0
  tilings: 1
  epsilon: 0.02
  epsilon_start: 0.3
  epsilon_steps: 256
  initial_value: 0.0
  rule: expected_sarsa
  alpha: 0.3
  n_step: 3
  off_policy: false
run:
  steps: 320
  seed: 0
  trials: 1
  jobs: 1
  out: tests/stored/b5af4b0
  name: null
  init_from: null
  device: cpu
  precision: fp32
  threads: 1
  checkpoint_seconds: 600.0
  checkpoint_every: null
  keep_checkpoints: 3
  eval_every: null
  eval_episodes: 10
  eval_at_start: false
  log: []
