format: 1
agent: ppo
model: pixel_count
preset: quick
env:
  id: MontezumaRevenge
  count: 32
  max_steps: null
  workers: 0
  timeout: 120.0
  protocol: snd2023
  frame_size: 64
  resize: area
ppo:
  encoder: small
  head_gain: 1.4
  rollout: 128
  epochs: 3
  minibatch: 256
  lr: 0.0004
  gamma: 0.998
  gae_lambda: 0.95
  clip: 0.15
  entropy: 0.001
  value_weight: 0.5
  max_grad_norm: 0.5
  game_weight: 2.0
  standardise: false
  bootstrap_timeouts: false
  bonus_weight: 1.0
  bonus_gamma: 0.99
  bonus_episodic: true
motivation:
  scale: 0.3
  scaling: deviation
run:
  steps: 1000000
  seed: 0
  trials: 1
  jobs: 1
  out: results
  name: null
  device: auto
  precision: auto
  threads: 1
  checkpoint_seconds: 600.0
  checkpoint_every: null
  keep_checkpoints: 3
