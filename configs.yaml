# The agents and the presets. `wanderlust list NAME` describes every key of a model or an agent.
#
# The file has one group per agent family, with a shared group before them and two after them. In a group, each preset
# has `defaults` followed by overlays. The key of an overlay is a selector of the experiments that it applies to:
#
#   a2c, paac                   either of these agents; models and cnd targets are selected in the same way
#   on maze                     any agent in an environment with this id, type or trait
#   noveld, ride on maze        both conditions
#   ppo with rnd on atari       an agent, a model and an environment
#
# Later values take precedence, and a preset's values apply after all those of the preset that it extends.
# `agent` stands for the section of the selected agent. A key is ignored if the agent, model or environment lacks it.
#
# The models snd_vic, snd_std and snd_v match `cnd`, a user's model `custom`, and a sum or product `combination`.
# The environment types are atari, maze (SparseMaze and NoisyMaze), levels (Maze), minatar, minigrid, pixels and vector.
# An environment can also have these traits:
#
#   continuous      vector observations and a Box action space
#   rendered        a Pixels/ task
#   small_images    a user's images with a side under 36 pixels
#   uneven_images   a user's larger images with a side that is not a multiple of 4
#   mixed           observations that combine an image with other components
#   third_party     code from outside this package, Gymnasium and MiniGrid

presets:
  quick:
    summary: small networks that learn Atari on two cores (the default)
  paper:
    summary: each agent's published hyperparameters; for ppo, those of arXiv 2302.11563 (days on a GPU)
  atari100k:
    summary: the Atari 100k benchmark (arXiv 1903.00374), for any value-based agent
    extends: paper
    only: value on atari
  rnd2018:
    summary: the hyperparameters of random network distillation (arXiv 1810.12894), with a feed-forward policy
    only: ppo
  smoke:
    summary: a smoke test that takes seconds
    extends: quick

# ----------------------------------------------------------------------------------------------------------------------
shared:  # environment and intrinsic reward settings for all agents
  quick:
    defaults:
      env: {count: 32, protocol: snd2023, frame_size: 64, resize: area}
      motivation: {encoder: small, lr: 2e-4, minibatch: 256, scaling: deviation, scale: 0.3}
      run: {steps: 5M}
    rnd, qrnd, sr_rnd, dop, cnd, drnd, noveld, disagreement, ngu, cfn, byol_explore:
      motivation: {input: whitened, warmup: 128, share: 0.25}
    ngu, deir, etd:
      motivation: {memory: 1024}
    byol_explore:
      motivation: {width: 128, excess: true}
    e3b:
      motivation: {width: 64}
    contrastive:  # this target subsamples each minibatch itself
      motivation: {share: 1}
    on maze:
      env: {count: 16}
      motivation: {encoder: tiny, lr: 5e-4}
      run: {steps: 160k}
    noveld, ngu, ride, deir, etd on maze:
      motivation: {memory: 100}
    byol_explore on maze:  # its world model learns too slowly on whitened frames
      motivation: {input: raw, warmup: 0}
    re3, cfn on maze:
      motivation: {memory: 4800}
    on vector, levels:
      env: {count: 8, workers: 0}
      motivation: {encoder: mlp, bits: 64}
      run: {steps: 200k}
    on rendered:
      env: {count: 8, frame_size: 48}

  paper:
    defaults:
      env: {count: 128, protocol: snd2023, frame_size: 96, resize: bicubic}
      motivation: {encoder: wide, lr: 1e-4, epochs: 1, minibatch: 512, shuffle: false, scaling: clip, scale: 1}
      run: {steps: 128M}
    rnd, sr_rnd, drnd, noveld, ngu:
      motivation: {encoder: rnd, input: centred, share: 0.25}
    qrnd, dop:
      motivation: {encoder: rnd, input: centred, share: 0.5}
    disagreement, cfn:
      motivation: {input: centred}
    pixel_count, drnd, noveld, disagreement, ngu, e3b, ride, re3, count, cfn:
      motivation: &std_scaling {scaling: deviation}  # the paper has no η for these, and clipping would saturate several
    byol_explore, deir, etd, custom, combination:
      motivation: *std_scaling
    byol_explore:
      motivation: {excess: true}
    fed_ref:
      motivation: {scale: 0.1}
    vicreg, vinv:
      motivation: {scale: 0.25}
    vinv on MontezumaRevenge:
      motivation: {scale: 0.5}
    stdim on Venture:
      motivation: {scale: 0.25}
    stdim on PrivateEye, Solaris:
      motivation: {scale: 0.5}
    contrastive:
      motivation: {encoder: slim, scale: 0.5}
    on vector, levels: &mlp_motivation
      motivation: {encoder: mlp}

  rnd2018:
    defaults:
      env: {count: 128, protocol: rnd2018, frame_size: 84, resize: area}
      motivation:
        {encoder: nature, input: whitened, warmup: 6400, lr: 1e-4, epochs: 4, minibatch: 4096, share: 0.25,
         scaling: deviation, scale: 1}
      run: {steps: 492M}
    rnd, sr_rnd, drnd, noveld, ngu:
      motivation: {encoder: nature_leaky, activation: relu, error: mean}
    contrastive:
      motivation: {share: 1}
    byol_explore:
      motivation: {excess: true}
    on vector, levels: *mlp_motivation

  smoke:
    defaults:
      env: {count: 4, max_steps: 100}
      motivation: {minibatch: 64, warmup: 0}
      run: {steps: 512, eval_every: null, eval_at_start: false}
    cfn:
      motivation: {memory: 256}

# ----------------------------------------------------------------------------------------------------------------------
on_policy:
  # `kind` is a key of AGENT_TYPES. `settings` are the agent's defaults, and `fixed` values cannot be overridden.
  agents:
    ppo: {kind: gradient, summary: proximal policy optimisation}
    a2c:
      kind: gradient
      summary: advantage actor-critic
      fixed: &single_unclipped_step {epochs: 1, minibatch: null, clip: null, clip_values: false}
    paac:
      kind: gradient
      summary: one-step advantages over many environments, with entropy regularisation
      fixed: {<<: *single_unclipped_step, gae_lambda: 0}
    actor_critic:
      kind: gradient
      summary: the policy gradient with one-step advantages
      fixed: {<<: *single_unclipped_step, gae_lambda: 0}
    reinforce:
      kind: reinforce
      summary: the policy gradient with Monte Carlo returns
      fixed:
        <<: &monte_carlo_returns
          {<<: *single_unclipped_step, gae_lambda: 1, bootstrap_timeouts: false, bonus_episodic: true, memory: null,
           memory_size: 256, path: null}
        value_weight: 0
        separate: false
        critic_lr: null
    reinforce_baseline: {kind: reinforce, summary: reinforce with a value baseline, fixed: *monte_carlo_returns}
    memory: {kind: gradient, summary: ppo with attention over recent observations, fixed: {memory: lookup}}
    go_explore:
      kind: go_explore
      summary: exploration from snapshots, then ppo on the best trajectory as a demonstration
      fixed: {path: null, memory: null}

  quick:
    defaults:
      agent:
        encoder: small
        head_gain: 1.4  # at these learning rates, the published gains leave most hidden units dead after a few updates
        rollout: 128
        epochs: 3
        minibatch: 256
        lr: 4e-4
        gamma: 0.998
        clip: 0.15
        entropy: 0.001
        encoder_lr: 1e-4
        controller_batch: 128
    on atari:
      agent: {inputs: centred}
      motivation: {scaling: recent, scale: 0.7, square_bonus: true, max_grad_norm: 1, scenes: 32}
    ppo on atari:  # the modified PPO, which counters unproductive episodes and forgetting
      env: {patience: 1500}
      agent: {imitation_updates: 8, imitation_floor: 0.2, imitation_centring: true, bonus_episodic: false}
      motivation: {scale: 2, excess: true}
      run: {eval_every: 1M, eval_episodes: 25}  # the no-progress timeout truncates training episodes
    ppo with pixel_count on atari:  # it rewards progress within an episode, so a shorter timeout suffices
      env: {patience: 400}
      agent: {imitation_floor: 0, imitation_centring: false}  # with these, it stalled after Montezuma's first door
      motivation: {most_features: 16}  # otherwise a visited room is rewarded as much as a new one
    on maze:
      agent:
        encoder: tiny
        rollout: 100  # one episode: a shorter rollout covers only some rooms, and the others are forgotten
        lr: 1e-3
        gamma: 0.99
        bonus_gamma: 0.97
        clip: 0.2
        entropy: 0.03
        game_weight: 10
        standardise: true
        bootstrap_timeouts: true
        encoder_lr: 5e-4
        stint: 32
    on vector, levels:
      agent:
        encoder: mlp
        epochs: 10
        lr: 1e-3
        gamma: 0.99
        clip: 0.2
        value_weight: 0.01  # rewards are not clipped here, and a large value loss would dominate the encoder's gradient
        standardise: true
        bootstrap_timeouts: true
    on continuous, Collect:
      agent: {separate: true, inputs: running, greedy: true, value_weight: 0.5, game_weight: 1, entropy: 0}
    on Pendulum-v1:
      agent: {gamma: 0.95, reward_scale: 0.1}
    on Collect:
      env: {count: 32}
      agent: {gamma: 0.97, reward_scale: 0.02, entropy: 0.01, epochs: 4, minibatch: 512, lr: 2e-3}
      run: {steps: 800k}
    on MemoryGame:
      env: {count: 64}
      agent:
        {rollout: 32, epochs: 4, minibatch: 512, lr: 3e-3, gamma: 0.9, entropy: 0.02, value_weight: 0.1, greedy: true}
      run: {steps: 600k}
    memory:
      agent: {memory_size: 16}
    a2c, paac, actor_critic, reinforce, reinforce_baseline on vector:
      agent:
        {separate: true, greedy: true, game_weight: 1, value_weight: 0.5, max_grad_norm: null, lr: 2e-3,
         critic_lr: 5e-3, entropy: 0}
      run: {steps: 300k}
    a2c, paac, actor_critic on vector:
      agent: {inputs: running, reward_scale: 0.1, lr: 5e-4, gamma: 0.98}
    reinforce, reinforce_baseline on atari:  # they buffer complete episodes
      env: {count: 4}
    a2c:
      agent: {rollout: 64}
    actor_critic:
      agent: {rollout: 16, entropy: 0.003}
    paac:
      env: {count: 16}
      agent: {rollout: 8, entropy: 0.001}
    go_explore on atari:
      agent:
        {longest_wait: 32, shortcuts: true, lookahead: 120, start_delay: 32, death_penalty: 0.5, gamma: 0.98,
         gae_lambda: 0.9, entropy: 0.003, reward_scale: 0.2, bootstrap_timeouts: true, thrift_after: 2M}
      run: {steps: 10M, eval_every: 2M, eval_episodes: 100}
    go_explore on maze:
      agent:
        {search_steps: 16k, try_steps: 25, repeat: 0.5, reward_scale: 0.2, entropy: 0.003, lr: 5e-4, path_patience: 20,
         cloning_steps: 32k}
      run: {steps: 48k, eval_every: 48k}

  paper:
    defaults:
      agent: &published_ppo
        encoder: wide
        rollout: 128
        epochs: 4
        minibatch: 512
        lr: 1e-4
        gamma: 0.998
        gae_lambda: 0.95
        clip: 0.1
        entropy: 0.001
        value_weight: 0.5
        max_grad_norm: 0.5
        game_weight: 2
        bonus_weight: 1
        bonus_gamma: 0.99
        bonus_episodic: true
        encoder_lr: 1e-5
    baseline:
      agent: {gamma: 0.99, game_weight: 1}
    baseline on Gravitar:
      agent: {gamma: 0.998}
    on vector, levels: &mlp
      agent: {encoder: mlp}
    memory:
      agent: {memory_size: 16}
    # The small tasks have the values of Explorer (Lan, 2019) and of the course NPFL122.
    a2c, paac, actor_critic, reinforce, reinforce_baseline on vector:
      env: &single_env {count: 1, workers: 0}
      agent: &explorer
        {separate: true, lr: 3e-4, critic_lr: 1e-3, gamma: 0.99, game_weight: 1, entropy: 0, head_gain: 1.4,
         max_grad_norm: null}
      run: {steps: 3M}
    ppo on continuous:
      env: *single_env
      agent: {<<: *explorer, rollout: 2048, epochs: 10, minibatch: 64, clip: 0.2, standardise: true, max_grad_norm: 2}
      run: {steps: 3M}
    on Collect, MemoryGame:
      env: {count: 16, workers: 0}
      agent: {gamma: 0.99, game_weight: 1, head_gain: 1.4, entropy: 0.1, lr: 3e-4, max_grad_norm: 1}
      run: {steps: 3M}
    on Collect:
      agent: {separate: true, head_width: 50}
    reinforce, reinforce_baseline on atari:
      env: {count: 4}
    a2c, actor_critic:
      agent: {rollout: 64}
    paac:
      env: {count: 16}
      agent: {rollout: 8, entropy: 0.01}

  rnd2018:
    defaults:
      agent:
        {<<: *published_ppo, encoder: nature, minibatch: 4096, gamma: 0.999, max_grad_norm: null, bonus_episodic: false}
    on vector, levels: *mlp

  smoke:
    defaults:
      agent: {rollout: 32, epochs: 2, minibatch: 64, stint: 8, controller_batch: 16, search_steps: 256, try_steps: 16}
    ppo on atari:
      agent: {imitation_updates: 1, imitation_minibatch: 16}

# ----------------------------------------------------------------------------------------------------------------------
value:
  agents:
    vanilla_dqn:
      kind: scalar
      summary: Q-learning from replay, with no target network
      fixed: {target_every: null, double: false, mu: 0, nu: 0}
    dqn: {kind: scalar, summary: the deep Q-network}
    double_dqn: {kind: scalar, summary: dqn with double Q-learning, fixed: {double: true}}
    maxmin_dqn: {kind: ensemble, summary: the minimum of several Q-networks, fixed: {combine: min}}
    ensemble_dqn: {kind: ensemble, summary: the mean of several Q-networks, fixed: {combine: mean}}
    averaged_dqn: {kind: ensemble, summary: dqn with the mean of its latest target networks, fixed: {combine: history}}
    tandem_dqn: {kind: tandem, summary: double_dqn and a passive learner, settings: {double: true}}
    dqn_pro: {kind: scalar, summary: dqn with a proximal term towards the target network, settings: {mu: 0.2}}
    c51: {kind: categorical, summary: a categorical distribution of returns}
    rainbow:
      kind: categorical
      summary: c51, 3-step returns and prioritised replay
      settings: {n_step: 3, prioritised: true}
    rainbow_pro:
      kind: categorical
      summary: rainbow with a proximal term towards the target network
      settings: {n_step: 3, prioritised: true, mu: 0.05}
    full_rainbow:
      kind: categorical
      summary: rainbow with double Q-learning, dueling heads and noisy layers
      settings: {n_step: 3, prioritised: true, double: true, dueling: true, noise: 0.1}
    qr_dqn: {kind: quantile, summary: quantile regression, settings: {n_step: 3, prioritised: true}}
    iqn: {kind: implicit, summary: implicit quantile networks, settings: {n_step: 3}}
    der:
      kind: categorical
      summary: data-efficient full_rainbow
      settings: {n_step: 10, prioritised: true, double: true, dueling: true, noise: 0.1}
    drq:
      kind: scalar
      summary: double, dueling dqn with 10-step returns and augmented images
      settings: {n_step: 10, double: true, dueling: true, augment: true, epsilon: 0.1, eval_epsilon: 0.05}
    drq_eps:
      kind: scalar
      summary: drq with dqn's ε
      settings: {n_step: 10, double: true, dueling: true, augment: true}
    ot_rainbow: {kind: categorical, summary: over-trained rainbow, settings: {n_step: 3, prioritised: true, updates: 8}}

  quick:
    defaults:
      env: {count: 4}
      agent:
        {encoder: small, width: 256, capacity: 250k, warmup: 10k, target_every: 2000, lr: 2.5e-4, adam_epsilon: 1.5e-4,
         epsilon_steps: 100k}
      run: {steps: 1M}
    on maze, minatar, vector, levels:
      env: {count: 16}
      agent:
        {rollout: 16, width: 128, capacity: 100k, warmup: 1k, minibatch: 64, update_every: 16, target_every: 1000,
         lr: 1e-3, adam_epsilon: 3.125e-4, epsilon_steps: 30k, augment: false, quantiles: 16, target_quantiles: 16,
         choice_quantiles: 16}
      run: {steps: 300k}
    on maze:
      agent: {encoder: tiny}
    on minatar:
      agent: {vmax: 25}
    on vector, levels:
      agent:
        {encoder: mlp, depth: 2, width: 64, minibatch: 128, target_every: 256, epsilon: 0.2, epsilon_steps: 10k,
         lr: 3e-3, adam_epsilon: 1e-8, reward_scale: 0.1}
      run: {steps: 150k}
    vanilla_dqn on vector, levels:  # it diverges with the values above
      agent: {inputs: running, reward_scale: 1, loss: squared, gamma: 0.98, lr: 1e-3}
      run: {steps: 300k}
    ot_rainbow on maze, minatar, vector, levels:
      agent: {updates: 2}
    der, drq, drq_eps, ot_rainbow on atari:
      env: &protocol_100k {count: 1, protocol: atari100k, frame_size: 84, resize: area}
      agent:
        <<: &schedule_100k {rollout: 100, update_every: 1, warmup: 1600, lr: 1e-4, adam_epsilon: 1.5e-4}
        encoder: efficient
        capacity: 1M
      run: &budget_100k {steps: 100k, eval_every: 100k, eval_episodes: 100}
    der on atari:  # with that encoder, these are the hyperparameters of its paper
      agent: {target_every: 2000, epsilon_steps: 2000, n_step: 20}
    drq, drq_eps on atari: &drq
      agent: {target_every: 1, epsilon_steps: 5000}
    ot_rainbow on atari: &ot_rainbow
      agent: {warmup: 20k, target_every: 500, epsilon_steps: 50k, lr: 6.25e-5}

  paper:  # the values of Dopamine (Castro et al., arXiv 1812.06110)
    defaults:
      env: {count: 1, workers: 0, protocol: machado2018, frame_size: 84, resize: area}
      agent: {rollout: 1000, adam_epsilon: 1.5e-4}
      motivation: &default_scaling {scaling: deviation, scale: 0.3}  # no paper specifies it for these agents
      run: {steps: 50M, eval_every: 250k}
    c51:
      agent: {lr: 2.5e-4, adam_epsilon: 3.125e-4}
    qr_dqn, iqn:
      agent: {lr: 5e-5, adam_epsilon: 3.125e-4}
    on maze:
      agent: {encoder: tiny, augment: false}
    on minatar:
      agent:
        {depth: 0, augment: false, capacity: 100k, warmup: 1k, target_every: 1000, lr: 2.5e-4, adam_epsilon: 3.125e-4,
         vmax: 100}
      run: {steps: 10M, eval_every: 1M}
    on vector, levels:
      agent:
        {encoder: mlp, depth: 2, inputs: bounded, augment: false, capacity: 50k, minibatch: 128, warmup: 500,
         rollout: 100, target_every: 100, epsilon_steps: 0, lr: 1e-3, adam_epsilon: 3.125e-4}
      run: {steps: 500k, eval_every: 10k}
    c51 on CartPole-v1, CartPole-v0:
      agent: {atoms: 201, vmax: 100, lr: 1e-5, adam_epsilon: 3.9e-6, update_every: 1, target_every: 1, eval_epsilon: 0}
      run: {steps: 400k}
    der, drq, drq_eps, ot_rainbow on atari:
      env: *protocol_100k
      agent: *schedule_100k
      run: *budget_100k
    der on atari: &der
      agent: {target_every: 2000, epsilon_steps: 2000}
    drq, drq_eps on atari: *drq
    ot_rainbow on atari: *ot_rainbow

  atari100k:
    defaults:
      env: *protocol_100k
      agent: {<<: *schedule_100k, target_every: 2000, epsilon_steps: 5000}
      run: *budget_100k
    der: *der
    drq, drq_eps: *drq
    ot_rainbow: *ot_rainbow

  smoke:
    defaults:
      agent:
        <<: &smoke_replay {rollout: 32, warmup: 128, minibatch: 16, update_every: 16, capacity: 2000}
        target_every: 64
        epsilon_steps: 256

# ----------------------------------------------------------------------------------------------------------------------
control:
  agents:
    ddpg: {kind: deterministic, summary: the deep deterministic policy gradient, settings: {critics: 1}}
    td3:
      kind: deterministic
      summary: ddpg with twin critics, a delayed actor and smoothed targets
      settings: {target_noise: 0.2, actor_every: 2}
    sac: {kind: soft, summary: soft actor-critic}

  quick:
    defaults:
      env: {count: 4}
      agent:
        {encoder: mlp, rollout: 64, width: 64, depth: 2, warmup: 1k, minibatch: 128, update_every: 2, lr: 1e-3,
         critic_lr: 2e-3, tau: 0.01, temperature: 0.2}
    on Pendulum-v1:
      agent: {gamma: 0.98}
      run: {steps: 15k}
    on MountainCarContinuous-v0:
      agent: {inputs: bounded, n_step: 3, update_every: 4, reward_scale: 0.1, temperature: 0.02}
      motivation: {lr: 1e-3, share: 1, scale: 1}
      run: {steps: 30k}
    on pixels:
      env: {frame_size: 32, repeat: 4}
      agent: {encoder: tiny, width: 128, minibatch: 64, gamma: 0.95, critic_lr: 1e-3, capacity: 100k, rollout: 50}
      motivation: {encoder: tiny}
      run: {steps: 10k}

  paper:  # the values of Explorer (Lan, 2019), and for sac those of Dopamine
    defaults:
      env: *single_env
      agent: {rollout: 1000, width: 256, depth: 2, warmup: 10k, minibatch: 64, update_every: 1, lr: 3e-4}
      motivation: *default_scaling
      run: {steps: 3M, eval_every: 50k}
    sac:
      agent: {reward_scale: 0.1, critic_lr: 3e-4, minibatch: 256}
      run: {steps: 3.2M}
    on vector: *mlp
    on pixels:
      env: {frame_size: 84, repeat: 4}
      agent: {encoder: control, width: 1024, capacity: 100k}

  smoke:
    defaults:
      agent: *smoke_replay

# ----------------------------------------------------------------------------------------------------------------------
tabular:
  agents:
    monte_carlo: {kind: monte_carlo, summary: tabular Monte Carlo control}
    q_learning: {kind: n_step, summary: tabular Q-learning, fixed: {rule: expected_sarsa, n_step: 1, off_policy: true}}
    sarsa: {kind: n_step, summary: tabular n-step SARSA, fixed: {rule: sarsa}}
    expected_sarsa: {kind: n_step, summary: tabular n-step expected SARSA, fixed: {rule: expected_sarsa}}
    tree_backup: {kind: n_step, summary: tabular n-step tree backup, fixed: {rule: tree_backup}}
    value_iteration: {kind: planner, summary: value iteration on a small deterministic task}

  quick:
    defaults:
      env: {count: 16}
      agent: {rollout: 64, alpha: 0.3, epsilon: 0.02, epsilon_start: 0.3, epsilon_steps: 200k}
      motivation: &clipped {scaling: clip, scale: 0.1}  # a single step has no standard deviation
      run: {steps: 300k}
    value_iteration:
      run: {steps: 10k}
    monte_carlo:
      env: {count: 32}
      agent: {epsilon: 0.05, epsilon_start: 0.5, epsilon_steps: 800k}
      run: {steps: 1M}
    monte_carlo on Taxi-v4:  # early returns are very low, so the mean must forget them
      agent: {gamma: 0.8, most_visits: 60, epsilon: 0.1, epsilon_start: 0.6, epsilon_steps: 1.5M}
      run: {steps: 2M}
    on CartPole-v1, CartPole-v0: &cart_pole_bins
      agent: {low: [-2.4, -3, -0.2, -2], high: [2.4, 3, 0.2, 2]}
    on MountainCar-v0:
      agent: {tilings: 8, gamma: 1, epsilon: 0, epsilon_start: 0.05}

  paper:  # the values of the course NPFL122
    defaults:
      env: *single_env
      agent: {rollout: 200}
      motivation: *clipped
      run: {steps: 200k}
    on CartPole-v1, CartPole-v0: *cart_pole_bins
    on MountainCar-v0:
      agent: {tilings: 8}

  smoke:
    defaults:
      agent: {rollout: 32, epsilon_steps: 256}

# ----------------------------------------------------------------------------------------------------------------------
curriculum:
  agents:
    dr:
      kind: student
      summary: "domain randomisation: recurrent ppo on a random level in each episode"
      settings: &student  # the values of JaxUED (Coward et al., arXiv 2403.13091)
        encoder: view
        memory: lstm
        memory_size: 256
        head_width: 32
        head_gain: 2
        rollout: 256
        epochs: 5
        minibatch: null
        lr: 1e-4
        adam_epsilon: 1e-5
        anneal_updates: 30000
        max_grad_norm: 0.5
        gamma: 0.995
        gae_lambda: 0.98
        clip: 0.2
        clip_values: true
        entropy: 0.001
        value_weight: 0.25  # the published 0.5 multiplies half the squared error
        game_weight: 1
        standardise: true
    paired: {kind: paired, summary: an adversary generates levels for two students, settings: *student}

  quick:  # a small maze, small networks and high learning rates
    defaults:
      env: {count: 128, size: 9, max_steps: 64}
      agent:
        {memory: gru, memory_size: 64, rollout: 64, epochs: 2, minibatch: 2048, lr: 2e-3, anneal_updates: null,
         gamma: 0.99, gae_lambda: 0.95, entropy: 0.01, adversary_rollout: 32, adversary_filters: 8,
         adversary_memory_size: 64, adversary_lr: 4e-3, adversary_epochs: 2, adversary_minibatch: 1024,
         adversary_gamma: 1, adversary_gae_lambda: 1}
      run: {steps: 3M, eval_every: 250k, eval_at_start: true}

  paper:
    defaults:
      env: {count: 32}
      motivation: *default_scaling
      run: {updates: 30000, eval_every: 2048k, eval_at_start: true, checkpoint_every: 4096k, keep_checkpoints: 60}
    paired:
      run: {eval_every: 4096k, checkpoint_every: 8192k}

  smoke:
    defaults:
      env: {size: 5, walls: 5, max_steps: 32, eval_max_steps: 30}
      agent: {rollout: 32, minibatch: 64, adversary_rollout: 8}

# ----------------------------------------------------------------------------------------------------------------------
environments:  # adjustments for particular observation and action spaces, for all agents
  quick:
    defaults: &spaces
      env: {keep_images: true, multi_discrete: factored}
    on third_party: &third_party
      env: {seed_bits: 31}
    on minatar: &minatar
      env: {workers: 0}
      agent: {encoder: minatar}
      motivation: {encoder: minatar}
    on pixels: &channels
      env: {channel_axis: auto}
    on small_images: &small_images
      agent: {encoder: fine, augment: false}
      motivation: {encoder: fine}
    on uneven_images:
      agent: {encoder: padded}
      motivation: {encoder: padded}
    on mixed: &mixed  # pixels are stored as float32, which takes four times the memory
      agent: {augment: false, capacity: 50k}
    on minigrid: &minigrid
      env: {workers: 0}
      agent: {encoder: minigrid, augment: false}
      motivation: {encoder: minigrid, resolution: 1024}  # large enough that every cell of any view size is hashed

  paper: &published_sizes
    {defaults: *spaces, on minatar: *minatar, on pixels: *channels, on small_images: *small_images, on mixed: *mixed,
     on minigrid: *minigrid, on third_party: *third_party}
  rnd2018: *published_sizes

# ----------------------------------------------------------------------------------------------------------------------
minigrid:
  quick:
    on minigrid:
      env: {count: 16}
      motivation: {input: raw, warmup: 0, lr: 3e-4, scale: 0.1}
      run: {steps: 1M}
    on_policy on minigrid:
      agent: {epochs: 4, lr: 1e-3, gamma: 0.99, clip: 0.2, entropy: 0.01, game_weight: 1, standardise: true}
    ppo on minigrid:
      env: {count: 32}
      agent: {encoder: pointwise, rollout: 64, minibatch: 512}
      motivation: {encoder: pointwise, scaling: standard, scale: 0.01}
    deir, etd on minigrid:  # the time limit of DoorKey-8x8
      motivation: {memory: 640}
