# The checkpoint keys and shapes that commit b5af4b0 wrote, for each case in tests/storage/checkpoint_manifest.py.
# Append an entry for a new agent or model. Changing an existing entry needs a migration of stored checkpoints.
ppo:
  weights/encoder: &id001
    encoder.linear.0: bias 64, weight 64x4
    encoder.linear.2: bias 64, weight 64x64
  weights/heads: &id002
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 2, weight 2x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
  learners/policy: &id006
    encoder.linear.0: bias 64, weight 64x4
    encoder.linear.2: bias 64, weight 64x64
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 2, weight 2x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
a2c:
  weights/inputs: &id003
    inputs.moments: count scalar, mean 4, variance 4
  weights/encoder: *id001
  weights/critic_encoder: &id004
    critic_encoder.linear.0: bias 64, weight 64x4
    critic_encoder.linear.2: bias 64, weight 64x64
  weights/heads: *id002
  learners/policy: &id005
    critic_encoder.linear.0: bias 64, weight 64x4
    critic_encoder.linear.2: bias 64, weight 64x64
    encoder.linear.0: bias 64, weight 64x4
    encoder.linear.2: bias 64, weight 64x64
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 2, weight 2x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
paac:
  weights/inputs: *id003
  weights/encoder: *id001
  weights/critic_encoder: *id004
  weights/heads: *id002
  learners/policy: *id005
actor_critic:
  weights/inputs: *id003
  weights/encoder: *id001
  weights/critic_encoder: *id004
  weights/heads: *id002
  learners/policy: *id005
reinforce:
  weights/policy:
    policy.encoder.linear.0: bias 64, weight 64x4
    policy.encoder.linear.2: bias 64, weight 64x64
    policy.heads.actor.0: bias 64, weight 64x64
    policy.heads.actor.2: bias 2, weight 2x64
    policy.heads.critic.0: bias 64, weight 64x64
    policy.heads.critic.2: bias 1, weight 1x64
  learners/policy.policy: *id006
  learners/episodes: &id007
    columns: action, log_prob, observations, values
    '': discounts, envs, returns
reinforce_baseline:
  weights/policy:
    policy.critic_encoder.linear.0: bias 64, weight 64x4
    policy.critic_encoder.linear.2: bias 64, weight 64x64
    policy.encoder.linear.0: bias 64, weight 64x4
    policy.encoder.linear.2: bias 64, weight 64x64
    policy.heads.actor.0: bias 64, weight 64x64
    policy.heads.actor.2: bias 2, weight 2x64
    policy.heads.critic.0: bias 64, weight 64x64
    policy.heads.critic.2: bias 1, weight 1x64
  learners/policy.policy: *id005
  learners/episodes: *id007
memory:
  weights/lookup:
    lookup.key.0: bias 64, weight 64x4
    lookup.key.2: bias 4, weight 4x64
    lookup: log_sharpness scalar
  weights/encoder:
    encoder.linear.0: bias 64, weight 64x8
    encoder.linear.2: bias 64, weight 64x64
  weights/heads: *id002
  learners/policy:
    encoder.linear.0: bias 64, weight 64x8
    encoder.linear.2: bias 64, weight 64x64
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 2, weight 2x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
    lookup.key.0: bias 64, weight 64x4
    lookup.key.2: bias 4, weight 4x64
    lookup: log_sharpness scalar
vanilla_dqn:
  weights/replayer:
    replayer.inputs.moments: count scalar, mean 4, variance 4
  weights/q:
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 2, weight 2x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
  learners/replay: &id008
    '': blocks, latest
    tail: action, frame, previous, reward, terminated
  learners/agent: &id009 {}
dqn:
  weights/q: &id010
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 2, weight 2x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 2, weight 2x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
  learners/replay: *id008
  learners/agent: *id009
double_dqn:
  weights/q: *id010
  learners/replay: *id008
  learners/agent: *id009
maxmin_dqn:
  weights/q: &id011
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 2, weight 2x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.online.1.advantage.0: bias 64, weight 64x64
    q.agent.online.1.advantage.1: bias 2, weight 2x64
    q.agent.online.1.torso.0: bias 64, weight 64x4
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 2, weight 2x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
    q.agent.targets.1.advantage.0: bias 64, weight 64x64
    q.agent.targets.1.advantage.1: bias 2, weight 2x64
    q.agent.targets.1.torso.0: bias 64, weight 64x4
  learners/replay: *id008
  learners/agent: *id009
ensemble_dqn:
  weights/q: *id011
  learners/replay: *id008
  learners/agent: *id009
averaged_dqn:
  weights/q:
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 2, weight 2x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 2, weight 2x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
    q.agent.targets.1.advantage.0: bias 64, weight 64x64
    q.agent.targets.1.advantage.1: bias 2, weight 2x64
    q.agent.targets.1.torso.0: bias 64, weight 64x4
  learners/replay: *id008
  learners/agent: *id009
tandem_dqn:
  weights/q:
    q.active.online.0.advantage.0: bias 64, weight 64x64
    q.active.online.0.advantage.1: bias 2, weight 2x64
    q.active.online.0.torso.0: bias 64, weight 64x4
    q.active.targets.0.advantage.0: bias 64, weight 64x64
    q.active.targets.0.advantage.1: bias 2, weight 2x64
    q.active.targets.0.torso.0: bias 64, weight 64x4
    q.passive.online.0.advantage.0: bias 64, weight 64x64
    q.passive.online.0.advantage.1: bias 2, weight 2x64
    q.passive.online.0.torso.0: bias 64, weight 64x4
    q.passive.targets.0.advantage.0: bias 64, weight 64x64
    q.passive.targets.0.advantage.1: bias 2, weight 2x64
    q.passive.targets.0.torso.0: bias 64, weight 64x4
  learners/replay: *id008
  learners/active: *id009
  learners/passive: *id009
dqn_pro:
  weights/q: *id010
  learners/replay: *id008
  learners/agent: *id009
c51:
  weights/q: &id012
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 102, weight 102x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 102, weight 102x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
  learners/replay: *id008
  learners/agent: *id009
rainbow:
  weights/q: *id012
  learners/replay: &id013
    '': blocks, highest, latest, priorities
    tail: action, frame, previous, reward, terminated
  learners/agent: *id009
rainbow_pro:
  weights/q: *id012
  learners/replay: *id013
  learners/agent: *id009
full_rainbow:
  weights/q: &id014
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.0.spread: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 102, weight 102x64
    q.agent.online.0.advantage.1.spread: bias 102, weight 102x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.online.0.value.0: bias 64, weight 64x64
    q.agent.online.0.value.0.spread: bias 64, weight 64x64
    q.agent.online.0.value.1: bias 51, weight 51x64
    q.agent.online.0.value.1.spread: bias 51, weight 51x64
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.0.spread: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 102, weight 102x64
    q.agent.targets.0.advantage.1.spread: bias 102, weight 102x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
    q.agent.targets.0.value.0: bias 64, weight 64x64
    q.agent.targets.0.value.0.spread: bias 64, weight 64x64
    q.agent.targets.0.value.1: bias 51, weight 51x64
    q.agent.targets.0.value.1.spread: bias 51, weight 51x64
  learners/replay: *id013
  learners/agent: *id009
qr_dqn:
  weights/q:
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 32, weight 32x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 32, weight 32x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
  learners/replay: *id013
  learners/agent: *id009
iqn:
  weights/q:
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 2, weight 2x64
    q.agent.online.0.embedding: bias 64, weight 64x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 2, weight 2x64
    q.agent.targets.0.embedding: bias 64, weight 64x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
  learners/replay: *id008
  learners/agent: *id009
der:
  weights/q: *id014
  learners/replay: *id013
  learners/agent: *id009
drq:
  weights/q: &id015
    q.agent.online.0.advantage.0: bias 64, weight 64x64
    q.agent.online.0.advantage.1: bias 2, weight 2x64
    q.agent.online.0.torso.0: bias 64, weight 64x4
    q.agent.online.0.value.0: bias 64, weight 64x64
    q.agent.online.0.value.1: bias 1, weight 1x64
    q.agent.targets.0.advantage.0: bias 64, weight 64x64
    q.agent.targets.0.advantage.1: bias 2, weight 2x64
    q.agent.targets.0.torso.0: bias 64, weight 64x4
    q.agent.targets.0.value.0: bias 64, weight 64x64
    q.agent.targets.0.value.1: bias 1, weight 1x64
  learners/replay: *id008
  learners/agent: *id009
drq_eps:
  weights/q: *id015
  learners/replay: *id008
  learners/agent: *id009
ot_rainbow:
  weights/q: *id012
  learners/replay: *id013
  learners/agent: *id009
ddpg:
  weights/critics:
    critics.members.0.0: bias 64, weight 64x4
    critics.members.0.2: bias 64, weight 64x64
    critics.members.0.4: bias 1, weight 1x64
  weights/targets:
    targets.members.0.0: bias 64, weight 64x4
    targets.members.0.2: bias 64, weight 64x64
    targets.members.0.4: bias 1, weight 1x64
  weights/actor: &id016
    actor.network.1.0: bias 64, weight 64x3
    actor.network.1.2: bias 64, weight 64x64
    actor.network.1.4: bias 1, weight 1x64
    actor.target.1.0: bias 64, weight 64x3
    actor.target.1.2: bias 64, weight 64x64
    actor.target.1.4: bias 1, weight 1x64
  learners/replay: *id008
  learners/critics: *id009
  learners/actor: *id009
td3:
  weights/critics: &id017
    critics.members.0.0: bias 64, weight 64x4
    critics.members.0.2: bias 64, weight 64x64
    critics.members.0.4: bias 1, weight 1x64
    critics.members.1.0: bias 64, weight 64x4
    critics.members.1.2: bias 64, weight 64x64
    critics.members.1.4: bias 1, weight 1x64
  weights/targets: &id018
    targets.members.0.0: bias 64, weight 64x4
    targets.members.0.2: bias 64, weight 64x64
    targets.members.0.4: bias 1, weight 1x64
    targets.members.1.0: bias 64, weight 64x4
    targets.members.1.2: bias 64, weight 64x64
    targets.members.1.4: bias 1, weight 1x64
  weights/actor: *id016
  learners/replay: *id008
  learners/critics: *id009
  learners/actor: *id009
sac:
  weights/critics: *id017
  weights/targets: *id018
  weights/actor:
    actor: log_temperature scalar
    actor.network.1.0: bias 64, weight 64x3
    actor.network.1.2: bias 64, weight 64x64
    actor.network.1.4: bias 2, weight 2x64
  learners/replay: *id008
  learners/critics: *id009
  learners/actor: *id009
monte_carlo:
  weights/table: &id019
    table: weights 500x6
  learners/rule:
    episodes/columns: cells
    episodes: discounts, envs, returns
    '': visits
q_learning:
  weights/table: *id019
  learners/rule: &id020
    '': waiting
sarsa:
  weights/table: *id019
  learners/rule: *id020
expected_sarsa:
  weights/table: *id019
  learners/rule: *id020
tree_backup:
  weights/table: *id019
  learners/rule: *id020
value_iteration:
  weights/table: *id019
dr:
  weights/encoder:
    encoder.convolution: bias 16, weight 16x3x3x3
    encoder.embedding: bias 5, weight 5x4
  weights/core:
    core.cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x149
  weights/heads:
    heads.actor.0: bias 32, weight 32x64
    heads.actor.2: bias 7, weight 7x32
    heads.critic.0: bias 32, weight 32x64
    heads.critic.2: bias 1, weight 1x32
  learners/policy: &id021
    core.cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x149
    encoder.convolution: bias 16, weight 16x3x3x3
    encoder.embedding: bias 5, weight 5x4
    heads.actor.0: bias 32, weight 32x64
    heads.actor.2: bias 7, weight 7x32
    heads.critic.0: bias 32, weight 32x64
    heads.critic.2: bias 1, weight 1x32
paired:
  weights/protagonist:
    protagonist.core.cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x149
    protagonist.encoder.convolution: bias 16, weight 16x3x3x3
    protagonist.encoder.embedding: bias 5, weight 5x4
    protagonist.heads.actor.0: bias 32, weight 32x64
    protagonist.heads.actor.2: bias 7, weight 7x32
    protagonist.heads.critic.0: bias 32, weight 32x64
    protagonist.heads.critic.2: bias 1, weight 1x32
  weights/antagonist:
    antagonist.core.cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x149
    antagonist.encoder.convolution: bias 16, weight 16x3x3x3
    antagonist.encoder.embedding: bias 5, weight 5x4
    antagonist.heads.actor.0: bias 32, weight 32x64
    antagonist.heads.actor.2: bias 7, weight 7x32
    antagonist.heads.critic.0: bias 32, weight 32x64
    antagonist.heads.critic.2: bias 1, weight 1x32
  weights/adversary:
    adversary.core.cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x98
    adversary.encoder.convolution: bias 8, weight 8x3x3x3
    adversary.encoder.embedding: bias 10, weight 10x8
    adversary.heads.actor.0: bias 32, weight 32x64
    adversary.heads.actor.2: bias 25, weight 25x32
    adversary.heads.critic.0: bias 32, weight 32x64
    adversary.heads.critic.2: bias 1, weight 1x32
  learners/protagonist.policy: *id021
  learners/antagonist.policy: *id021
  learners/adversary.policy:
    core.cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x98
    encoder.convolution: bias 8, weight 8x3x3x3
    encoder.embedding: bias 10, weight 10x8
    heads.actor.0: bias 32, weight 32x64
    heads.actor.2: bias 25, weight 25x32
    heads.critic.0: bias 32, weight 32x64
    heads.critic.2: bias 1, weight 1x32
ppo with baseline:
  weights/encoder: &id022
    encoder.convolutions.0: bias 16, weight 16x1x4x4
    encoder.convolutions.2: bias 32, weight 32x16x2x2
    encoder.convolutions.4: bias 32, weight 32x32x1x1
    encoder.linear.0: bias 128, weight 128x512
  weights/heads:
    heads.actor.0: bias 128, weight 128x128
    heads.actor.2: bias 5, weight 5x128
    heads.critic.0: bias 128, weight 128x128
    heads.critic.2: bias 1, weight 1x128
  learners/policy:
    encoder.convolutions.0: bias 16, weight 16x1x4x4
    encoder.convolutions.2: bias 32, weight 32x16x2x2
    encoder.convolutions.4: bias 32, weight 32x32x1x1
    encoder.linear.0: bias 128, weight 128x512
    heads.actor.0: bias 128, weight 128x128
    heads.actor.2: bias 5, weight 5x128
    heads.critic.0: bias 128, weight 128x128
    heads.critic.2: bias 1, weight 1x128
ppo with rnd:
  weights/encoder: *id022
  weights/heads: &id023
    heads.actor.0: bias 128, weight 128x128
    heads.actor.2: bias 5, weight 5x128
    heads.critic.0: bias 128, weight 128x128
    heads.critic.2: bias 2, weight 2x128
  weights/curiosity: &id025
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.motivation.target.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.linear.0: bias 128, weight 128x512
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: &id026
    predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    predictor.encoder.linear.0: bias 128, weight 128x512
    predictor.layers.1: bias 128, weight 128x128
    predictor.layers.3: bias 128, weight 128x128
  learners/policy: &id024
    encoder.convolutions.0: bias 16, weight 16x1x4x4
    encoder.convolutions.2: bias 32, weight 32x16x2x2
    encoder.convolutions.4: bias 32, weight 32x32x1x1
    encoder.linear.0: bias 128, weight 128x512
    heads.actor.0: bias 128, weight 128x128
    heads.actor.2: bias 5, weight 5x128
    heads.critic.0: bias 128, weight 128x128
    heads.critic.2: bias 2, weight 2x128
ppo with qrnd:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.action_moments: count scalar, mean 5, variance 5
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.action.0.0: bias 64, weight 64x5
    curiosity.motivation.predictor.action.0.2: bias 64, weight 64x64
    curiosity.motivation.predictor.joint.0: bias 128, weight 128x192
    curiosity.motivation.predictor.joint.2: bias 128, weight 128x128
    curiosity.motivation.predictor.joint.4: bias 128, weight 128x128
    curiosity.motivation.predictor.state.0.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.state.0.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.state.0.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.state.0.linear.0: bias 128, weight 128x512
    curiosity.motivation.target.action.0.0: bias 64, weight 64x5
    curiosity.motivation.target.action.0.2: bias 64, weight 64x64
    curiosity.motivation.target.joint.0: bias 128, weight 128x192
    curiosity.motivation.target.state.0.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.state.0.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.state.0.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.state.0.linear.0: bias 128, weight 128x512
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: &id030
    predictor.action.0.0: bias 64, weight 64x5
    predictor.action.0.2: bias 64, weight 64x64
    predictor.joint.0: bias 128, weight 128x192
    predictor.joint.2: bias 128, weight 128x128
    predictor.joint.4: bias 128, weight 128x128
    predictor.state.0.convolutions.0: bias 16, weight 16x1x4x4
    predictor.state.0.convolutions.2: bias 32, weight 32x16x2x2
    predictor.state.0.convolutions.4: bias 32, weight 32x32x1x1
    predictor.state.0.linear.0: bias 128, weight 128x512
  learners/policy: *id024
ppo with sr_rnd:
  weights/representation: &id029
    representation.encoder.convolutions.0: bias 16, weight 16x1x4x4
    representation.encoder.convolutions.2: bias 32, weight 32x16x2x2
    representation.encoder.convolutions.4: bias 32, weight 32x32x1x1
    representation.encoder.linear.0: bias 128, weight 128x512
    representation.stdim.from_global: bias 32, weight 32x128
    representation.stdim.from_local: bias 32, weight 32x32
  weights/heads: *id023
  weights/curiosity: *id025
  learners/motivation: *id026
  learners/policy:
    actor.0: bias 128, weight 128x128
    actor.2: bias 5, weight 5x128
    critic.0: bias 128, weight 128x128
    critic.2: bias 2, weight 2x128
  learners/encoder: &id031
    encoder.convolutions.0: bias 16, weight 16x1x4x4
    encoder.convolutions.2: bias 32, weight 32x16x2x2
    encoder.convolutions.4: bias 32, weight 32x32x1x1
    encoder.linear.0: bias 128, weight 128x512
    stdim.from_global: bias 32, weight 32x128
    stdim.from_local: bias 32, weight 32x32
ppo with cnd:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity: &id027
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.motivation.target.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.encoder.linear.0: bias 128, weight 128x512
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: &id028
    predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    predictor.encoder.linear.0: bias 128, weight 128x512
    predictor.layers.1: bias 128, weight 128x128
    predictor.layers.3: bias 128, weight 128x128
    target.encoder.convolutions.0: bias 16, weight 16x1x4x4
    target.encoder.convolutions.2: bias 32, weight 32x16x2x2
    target.encoder.convolutions.4: bias 32, weight 32x32x1x1
    target.encoder.linear.0: bias 128, weight 128x512
  learners/policy: *id024
ppo with snd_std:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.motivation.target.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.target.stdim.from_global: bias 32, weight 32x128
    curiosity.motivation.target.stdim.from_local: bias 32, weight 32x32
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    predictor.encoder.linear.0: bias 128, weight 128x512
    predictor.layers.1: bias 128, weight 128x128
    predictor.layers.3: bias 128, weight 128x128
    target.encoder.convolutions.0: bias 16, weight 16x1x4x4
    target.encoder.convolutions.2: bias 32, weight 32x16x2x2
    target.encoder.convolutions.4: bias 32, weight 32x32x1x1
    target.encoder.linear.0: bias 128, weight 128x512
    target.stdim.from_global: bias 32, weight 32x128
    target.stdim.from_local: bias 32, weight 32x32
  learners/policy: *id024
ppo with snd_v:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity: *id027
  learners/motivation: *id028
  learners/policy: *id024
ppo with fed_ref:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: *id026
  learners/policy: *id024
ppo with forward:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.model.layers.0: bias 128, weight 128x133
    curiosity.motivation.model.layers.2: bias 128, weight 128x128
    curiosity.motivation.model.layers.4: bias 128, weight 128x128
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    model.layers.0: bias 128, weight 128x133
    model.layers.2: bias 128, weight 128x128
    model.layers.4: bias 128, weight 128x128
    policy_encoder.convolutions.0: bias 16, weight 16x1x4x4
    policy_encoder.convolutions.2: bias 32, weight 32x16x2x2
    policy_encoder.convolutions.4: bias 32, weight 32x32x1x1
    policy_encoder.linear.0: bias 128, weight 128x512
  learners/policy: *id024
ppo with fwd:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.model.layers.0: bias 128, weight 128x133
    curiosity.motivation.model.layers.2: bias 128, weight 128x128
    curiosity.motivation.model.layers.4: bias 128, weight 128x128
    curiosity.motivation.stdim.from_global: bias 32, weight 32x128
    curiosity.motivation.stdim.from_local: bias 32, weight 32x32
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    encoder.convolutions.0: bias 16, weight 16x1x4x4
    encoder.convolutions.2: bias 32, weight 32x16x2x2
    encoder.convolutions.4: bias 32, weight 32x32x1x1
    encoder.linear.0: bias 128, weight 128x512
    model.layers.0: bias 128, weight 128x133
    model.layers.2: bias 128, weight 128x128
    model.layers.4: bias 128, weight 128x128
    stdim.from_global: bias 32, weight 32x128
    stdim.from_local: bias 32, weight 32x32
  learners/policy: *id024
ppo with icm:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.inverse.0: bias 128, weight 128x256
    curiosity.motivation.inverse.2: bias 128, weight 128x128
    curiosity.motivation.inverse.4: bias 5, weight 5x128
    curiosity.motivation.model.layers.0: bias 128, weight 128x133
    curiosity.motivation.model.layers.2: bias 128, weight 128x128
    curiosity.motivation.model.layers.4: bias 128, weight 128x128
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: &id033
    encoder.convolutions.0: bias 16, weight 16x1x4x4
    encoder.convolutions.2: bias 32, weight 32x16x2x2
    encoder.convolutions.4: bias 32, weight 32x32x1x1
    encoder.linear.0: bias 128, weight 128x512
    inverse.0: bias 128, weight 128x256
    inverse.2: bias 128, weight 128x128
    inverse.4: bias 5, weight 5x128
    model.layers.0: bias 128, weight 128x133
    model.layers.2: bias 128, weight 128x128
    model.layers.4: bias 128, weight 128x128
  learners/policy: *id024
ppo with dop:
  weights/representation: *id029
  weights/heads:
    heads.0.actor.0: bias 128, weight 128x128
    heads.0.actor.2: bias 128, weight 128x128
    heads.0.actor.4: bias 5, weight 5x128
    heads.0.critic.0: bias 128, weight 128x128
    heads.0.critic.2: bias 2, weight 2x128
    heads.1.actor.0: bias 128, weight 128x128
    heads.1.actor.2: bias 128, weight 128x128
    heads.1.actor.4: bias 5, weight 5x128
    heads.1.critic.0: bias 128, weight 128x128
    heads.1.critic.2: bias 2, weight 2x128
  weights/controller:
    controller.actor.0: bias 256, weight 256x128
    controller.actor.2: bias 2, weight 2x256
    controller.critic.0: bias 256, weight 256x128
    controller.critic.2: bias 1, weight 1x256
  weights/curiosity:
    curiosity.motivation.action_moments: count scalar, mean 5, variance 5
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.action.0.0: bias 64, weight 64x5
    curiosity.motivation.predictor.action.0.2: bias 64, weight 64x64
    curiosity.motivation.predictor.joint.0: bias 128, weight 128x192
    curiosity.motivation.predictor.joint.2: bias 128, weight 128x128
    curiosity.motivation.predictor.joint.4: bias 128, weight 128x128
    curiosity.motivation.predictor.state.0.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.state.0.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.state.0.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.state.0.linear.0: bias 128, weight 128x512
    curiosity.motivation.target.action.0.0: bias 64, weight 64x5
    curiosity.motivation.target.action.0.2: bias 64, weight 64x64
    curiosity.motivation.target.joint.0: bias 128, weight 128x192
    curiosity.motivation.target.state.0.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.state.0.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.state.0.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.state.0.linear.0: bias 128, weight 128x512
    curiosity.scaler: discounted 2x2
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: *id030
  learners/encoder: *id031
  learners/stints:
    finished: ended, env, features, head, log_prob, next_value, reward, value
    open: ended, env, features, head, log_prob, next_value, reward, value
  learners/game: &id032
    0.actor.0: bias 128, weight 128x128
    0.actor.2: bias 128, weight 128x128
    0.actor.4: bias 5, weight 5x128
    0.critic.0: bias 128, weight 128x128
    0.critic.2: bias 2, weight 2x128
    1.actor.0: bias 128, weight 128x128
    1.actor.2: bias 128, weight 128x128
    1.actor.4: bias 5, weight 5x128
    1.critic.0: bias 128, weight 128x128
    1.critic.2: bias 2, weight 2x128
  learners/bonus: *id032
  learners/controller: *id009
ppo with pixel_count:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation: counts 8x1024, seen 2x1024
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/policy: *id024
ppo with drnd:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.motivation.targets.0.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.targets.0.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.targets.0.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.targets.0.linear.0: bias 128, weight 128x512
    curiosity.motivation.targets.1.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.targets.1.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.targets.1.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.targets.1.linear.0: bias 128, weight 128x512
    curiosity.motivation.targets.2.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.targets.2.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.targets.2.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.targets.2.linear.0: bias 128, weight 128x512
    curiosity.motivation.targets.3.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.targets.3.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.targets.3.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.targets.3.linear.0: bias 128, weight 128x512
    curiosity.motivation.targets.4.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.targets.4.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.targets.4.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.targets.4.linear.0: bias 128, weight 128x512
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: *id026
  learners/policy: *id024
ppo with noveld:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.motivation.target.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.linear.0: bias 128, weight 128x512
    curiosity.motivation.visits: factors 256
    curiosity.motivation.visits.memory: entries 2x100, written 2
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: *id026
  learners/policy: *id024
ppo with disagreement:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.models.0.layers.0: bias 128, weight 128x133
    curiosity.motivation.models.0.layers.2: bias 128, weight 128x128
    curiosity.motivation.models.0.layers.4: bias 128, weight 128x128
    curiosity.motivation.models.1.layers.0: bias 128, weight 128x133
    curiosity.motivation.models.1.layers.2: bias 128, weight 128x128
    curiosity.motivation.models.1.layers.4: bias 128, weight 128x128
    curiosity.motivation.models.2.layers.0: bias 128, weight 128x133
    curiosity.motivation.models.2.layers.2: bias 128, weight 128x128
    curiosity.motivation.models.2.layers.4: bias 128, weight 128x128
    curiosity.motivation.models.3.layers.0: bias 128, weight 128x133
    curiosity.motivation.models.3.layers.2: bias 128, weight 128x128
    curiosity.motivation.models.3.layers.4: bias 128, weight 128x128
    curiosity.motivation.models.4.layers.0: bias 128, weight 128x133
    curiosity.motivation.models.4.layers.2: bias 128, weight 128x128
    curiosity.motivation.models.4.layers.4: bias 128, weight 128x128
    curiosity.motivation.stacks.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    models.0.layers.0: bias 128, weight 128x133
    models.0.layers.2: bias 128, weight 128x128
    models.0.layers.4: bias 128, weight 128x128
    models.1.layers.0: bias 128, weight 128x133
    models.1.layers.2: bias 128, weight 128x128
    models.1.layers.4: bias 128, weight 128x128
    models.2.layers.0: bias 128, weight 128x133
    models.2.layers.2: bias 128, weight 128x128
    models.2.layers.4: bias 128, weight 128x128
    models.3.layers.0: bias 128, weight 128x133
    models.3.layers.2: bias 128, weight 128x128
    models.3.layers.4: bias 128, weight 128x128
    models.4.layers.0: bias 128, weight 128x133
    models.4.layers.2: bias 128, weight 128x128
    models.4.layers.4: bias 128, weight 128x128
  learners/policy: *id024
ppo with ngu:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.controllable.embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.controllable.embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.controllable.embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.controllable.embedding.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.controllable.embedding.layers.1: bias 32, weight 32x128
    curiosity.motivation.controllable.inverse.0: bias 128, weight 128x64
    curiosity.motivation.controllable.inverse.2: bias 5, weight 5x128
    curiosity.motivation: distance_count scalar, distance_mean scalar
    curiosity.motivation.error_moments: count scalar, mean scalar, variance scalar
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.memory: entries 2x100x32, written 2
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.motivation.target.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.linear.0: bias 128, weight 128x512
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    controllable.embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    controllable.embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    controllable.embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    controllable.embedding.encoder.linear.0: bias 128, weight 128x512
    controllable.embedding.layers.1: bias 32, weight 32x128
    controllable.inverse.0: bias 128, weight 128x64
    controllable.inverse.2: bias 5, weight 5x128
    predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    predictor.encoder.linear.0: bias 128, weight 128x512
    predictor.layers.1: bias 128, weight 128x128
    predictor.layers.3: bias 128, weight 128x128
  learners/policy: *id024
ppo with e3b:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.controllable.embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.controllable.embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.controllable.embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.controllable.embedding.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.controllable.embedding.layers.1: bias 64, weight 64x128
    curiosity.motivation.controllable.inverse.0: bias 128, weight 128x128
    curiosity.motivation.controllable.inverse.2: bias 5, weight 5x128
    curiosity.motivation: factors 2x64x64
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    controllable.embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    controllable.embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    controllable.embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    controllable.embedding.encoder.linear.0: bias 128, weight 128x512
    controllable.embedding.layers.1: bias 64, weight 64x128
    controllable.inverse.0: bias 128, weight 128x128
    controllable.inverse.2: bias 5, weight 5x128
  learners/policy: *id024
ppo with ride:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.inverse.0: bias 128, weight 128x256
    curiosity.motivation.inverse.2: bias 128, weight 128x128
    curiosity.motivation.inverse.4: bias 5, weight 5x128
    curiosity.motivation.model.layers.0: bias 128, weight 128x133
    curiosity.motivation.model.layers.2: bias 128, weight 128x128
    curiosity.motivation.model.layers.4: bias 128, weight 128x128
    curiosity.motivation.visits: factors 256
    curiosity.motivation.visits.memory: entries 2x100, written 2
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation: *id033
  learners/policy: *id024
ppo with re3:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.embedding.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.embedding.layers.1: bias 50, weight 50x128
    curiosity.motivation: entries 4800x50, written scalar
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/policy: *id024
ppo with count:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation: counts 4x262144, factors 4x256, projection 1025x256
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/policy: *id024
ppo with cfn:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.network.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.network.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.network.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.network.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.network.layers.1: bias 20, weight 20x128
    curiosity.motivation.prior.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.prior.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.prior.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.prior.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.prior.layers.1: bias 20, weight 20x128
    curiosity.motivation.prior_moments: count scalar, mean 20, variance 20
    curiosity.motivation.replay: frames 256x32x32x1, labels 256x20, priorities 256, updates 256, visits scalar
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    network.encoder.convolutions.0: bias 16, weight 16x1x4x4
    network.encoder.convolutions.2: bias 32, weight 32x16x2x2
    network.encoder.convolutions.4: bias 32, weight 32x32x1x1
    network.encoder.linear.0: bias 128, weight 128x512
    network.layers.1: bias 20, weight 20x128
  learners/policy: *id024
ppo with byol_explore:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.closed_loop: bias_hh 384, bias_ih 384, weight_hh 384x128, weight_ih 384x133
    curiosity.motivation.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.open_loop: bias_hh 384, bias_ih 384, weight_hh 384x128, weight_ih 384x5
    curiosity.motivation.predictor.0: bias 128, weight 128x128
    curiosity.motivation.predictor.2: bias 128, weight 128x128
    curiosity.motivation.state: current 2x1036
    curiosity.motivation.target.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.linear.0: bias 128, weight 128x512
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    closed_loop: bias_hh 384, bias_ih 384, weight_hh 384x128, weight_ih 384x133
    encoder.convolutions.0: bias 16, weight 16x1x4x4
    encoder.convolutions.2: bias 32, weight 32x16x2x2
    encoder.convolutions.4: bias 32, weight 32x32x1x1
    encoder.linear.0: bias 128, weight 128x512
    open_loop: bias_hh 384, bias_ih 384, weight_hh 384x128, weight_ih 384x5
    predictor.0: bias 128, weight 128x128
    predictor.2: bias 128, weight 128x128
  learners/policy: *id024
ppo with deir:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x64
    curiosity.motivation.discriminator.0: bias 128, weight 128x133
    curiosity.motivation.discriminator.2: bias 128, weight 128x128
    curiosity.motivation.discriminator.4: bias 1, weight 1x128
    curiosity.motivation.embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.embedding.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.embedding.layers.1: bias 64, weight 64x128
    curiosity.motivation.first_visits: factors 1024
    curiosity.motivation.first_visits.memory: entries 2x100, written 2
    curiosity.motivation.memory: entries 2x100x2x64, written 2
    curiosity.motivation.moments: count scalar, mean 64, variance 64
    curiosity.motivation.state: current 2x64
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    cell: bias_hh 192, bias_ih 192, weight_hh 192x64, weight_ih 192x64
    discriminator.0: bias 128, weight 128x133
    discriminator.2: bias 128, weight 128x128
    discriminator.4: bias 1, weight 1x128
    embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    embedding.encoder.linear.0: bias 128, weight 128x512
    embedding.layers.1: bias 64, weight 64x128
  learners/policy: *id024
ppo with etd:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.embedding.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.embedding.layers.1: bias 65, weight 65x128
    curiosity.motivation.first_visits: factors 1024
    curiosity.motivation.first_visits.memory: entries 2x100, written 2
    curiosity.motivation.memory: entries 2x100x64, written 2
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    embedding.encoder.convolutions.0: bias 16, weight 16x1x4x4
    embedding.encoder.convolutions.2: bias 32, weight 32x16x2x2
    embedding.encoder.convolutions.4: bias 32, weight 32x32x1x1
    embedding.encoder.linear.0: bias 128, weight 128x512
    embedding.layers.1: bias 65, weight 65x128
  learners/policy: *id024
ppo with barlow:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity: *id027
  learners/motivation: *id028
  learners/policy: *id024
ppo with vinv:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation.frames.moments: count scalar, mean 1x32x32, variance 1x32x32
    curiosity.motivation.predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.predictor.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.predictor.layers.1: bias 128, weight 128x128
    curiosity.motivation.predictor.layers.3: bias 128, weight 128x128
    curiosity.motivation.target.encoder.convolutions.0: bias 16, weight 16x1x4x4
    curiosity.motivation.target.encoder.convolutions.2: bias 32, weight 32x16x2x2
    curiosity.motivation.target.encoder.convolutions.4: bias 32, weight 32x32x1x1
    curiosity.motivation.target.encoder.linear.0: bias 128, weight 128x512
    curiosity.motivation.target.inverse.0: bias 128, weight 128x256
    curiosity.motivation.target.inverse.2: bias 64, weight 64x128
    curiosity.motivation.target.inverse.4: bias 5, weight 5x64
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/motivation:
    predictor.encoder.convolutions.0: bias 16, weight 16x1x4x4
    predictor.encoder.convolutions.2: bias 32, weight 32x16x2x2
    predictor.encoder.convolutions.4: bias 32, weight 32x32x1x1
    predictor.encoder.linear.0: bias 128, weight 128x512
    predictor.layers.1: bias 128, weight 128x128
    predictor.layers.3: bias 128, weight 128x128
    target.encoder.convolutions.0: bias 16, weight 16x1x4x4
    target.encoder.convolutions.2: bias 32, weight 32x16x2x2
    target.encoder.convolutions.4: bias 32, weight 32x32x1x1
    target.encoder.linear.0: bias 128, weight 128x512
    target.inverse.0: bias 128, weight 128x256
    target.inverse.2: bias 64, weight 64x128
    target.inverse.4: bias 5, weight 5x64
  learners/policy: *id024
go_explore:
  weights/policy:
    policy.encoder.convolutions.0: bias 16, weight 16x1x4x4
    policy.encoder.convolutions.2: bias 32, weight 32x16x2x2
    policy.encoder.convolutions.4: bias 32, weight 32x32x1x1
    policy.encoder.linear.0: bias 128, weight 128x512
    policy.heads.actor.0: bias 128, weight 128x128
    policy.heads.actor.2: bias 5, weight 5x128
    policy.heads.critic.0: bias 128, weight 128x128
    policy.heads.critic.2: bias 1, weight 1x128
  learners/policy.policy: *id009
  learners/policy.following:
    '': failures, path, progress, record, steps
  learners/search:
    archive/cells: across, deaths, down, gains, length, record, scene, score, shunned, spent, square, touches, waited, x, y
    archive/records: blocks, model, next
    archive/records/tail: bytes, numbers, sizes
    best: actions, player, score
    '': probed, scenes, screen, timed, watched, winners
    turns: progress, shunned, since
ppo with a sum:
  weights/encoder: *id001
  weights/heads:
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 2, weight 2x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 2, weight 2x64
  weights/curiosity:
    curiosity.motivation.moments: count scalar, mean 2, variance 2
    curiosity.motivation.parts.0: counts 4x262144, factors 4x64, projection 5x64
    curiosity.motivation.parts.1.frames.moments: count scalar, mean 4, variance 4
    curiosity.motivation.parts.1.predictor.encoder.linear.0: bias 64, weight 64x4
    curiosity.motivation.parts.1.predictor.encoder.linear.2: bias 64, weight 64x64
    curiosity.motivation.parts.1.predictor.layers.1: bias 64, weight 64x64
    curiosity.motivation.parts.1.predictor.layers.3: bias 64, weight 64x64
    curiosity.motivation.parts.1.target.linear.0: bias 64, weight 64x4
    curiosity.motivation.parts.1.target.linear.2: bias 64, weight 64x64
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
    curiosity.scaler.schedule: paid scalar
  learners/motivation_rnd:
    predictor.encoder.linear.0: bias 64, weight 64x4
    predictor.encoder.linear.2: bias 64, weight 64x64
    predictor.layers.1: bias 64, weight 64x64
    predictor.layers.3: bias 64, weight 64x64
  learners/policy:
    encoder.linear.0: bias 64, weight 64x4
    encoder.linear.2: bias 64, weight 64x64
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 2, weight 2x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 2, weight 2x64
ppo with scenes:
  weights/encoder: *id022
  weights/heads: *id023
  weights/curiosity:
    curiosity.motivation: counts 8x2048, seen 2x2048
    curiosity.motivation.scenes: known scalar, looks 2x1024, samples 1024
    curiosity.scaler: discounted 2x1
    curiosity.scaler.moments: count scalar, mean scalar, variance scalar
  learners/policy: *id024
ppo with lstm:
  weights/inputs:
    inputs: centres 4, radii 4
  weights/encoder: *id001
  weights/core:
    core.cell: bias_hh 1024, bias_ih 1024, weight_hh 1024x256, weight_ih 1024x64
  weights/heads:
    heads.actor.0: bias 256, weight 256x256
    heads.actor.2: bias 2, weight 2x256
    heads.critic.0: bias 256, weight 256x256
    heads.critic.2: bias 1, weight 1x256
  learners/policy:
    core.cell: bias_hh 1024, bias_ih 1024, weight_hh 1024x256, weight_ih 1024x64
    encoder.linear.0: bias 64, weight 64x4
    encoder.linear.2: bias 64, weight 64x64
    heads.actor.0: bias 256, weight 256x256
    heads.actor.2: bias 2, weight 2x256
    heads.critic.0: bias 256, weight 256x256
    heads.critic.2: bias 1, weight 1x256
ppo with continuous actions:
  weights/inputs:
    inputs.moments: count scalar, mean 3, variance 3
  weights/encoder:
    encoder.linear.0: bias 64, weight 64x3
    encoder.linear.2: bias 64, weight 64x64
  weights/critic_encoder:
    critic_encoder.linear.0: bias 64, weight 64x3
    critic_encoder.linear.2: bias 64, weight 64x64
  weights/heads:
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 1, weight 1x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
    heads: spread 1
  learners/policy:
    critic_encoder.linear.0: bias 64, weight 64x3
    critic_encoder.linear.2: bias 64, weight 64x64
    encoder.linear.0: bias 64, weight 64x3
    encoder.linear.2: bias 64, weight 64x64
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 1, weight 1x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
    heads: spread 1
ppo with several players:
  weights/inputs:
    inputs.moments: count scalar, mean 6, variance 6
  weights/encoder:
    encoder.linear.0: bias 64, weight 64x6
    encoder.linear.2: bias 64, weight 64x64
  weights/critic_encoder:
    critic_encoder.linear.0: bias 64, weight 64x6
    critic_encoder.linear.2: bias 64, weight 64x64
  weights/heads:
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 5, weight 5x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
  learners/policy:
    critic_encoder.linear.0: bias 64, weight 64x6
    critic_encoder.linear.2: bias 64, weight 64x64
    encoder.linear.0: bias 64, weight 64x6
    encoder.linear.2: bias 64, weight 64x64
    heads.actor.0: bias 64, weight 64x64
    heads.actor.2: bias 5, weight 5x64
    heads.critic.0: bias 64, weight 64x64
    heads.critic.2: bias 1, weight 1x64
dqn with images and rnd:
  weights/q:
    q.agent.online.0.advantage.0: bias 128, weight 128x512
    q.agent.online.0.advantage.1: bias 5, weight 5x128
    q.agent.online.0.torso.convolutions.0: bias 16, weight 16x1x4x4
    q.agent.online.0.torso.convolutions.2: bias 32, weight 32x16x2x2
    q.agent.online.0.torso.convolutions.4: bias 32, weight 32x32x1x1
    q.agent.targets.0.advantage.0: bias 128, weight 128x512
    q.agent.targets.0.advantage.1: bias 5, weight 5x128
    q.agent.targets.0.torso.convolutions.0: bias 16, weight 16x1x4x4
    q.agent.targets.0.torso.convolutions.2: bias 32, weight 32x16x2x2
    q.agent.targets.0.torso.convolutions.4: bias 32, weight 32x32x1x1
  weights/curiosity: *id025
  learners/motivation: *id026
  learners/replay: *id008
  learners/agent: *id009
