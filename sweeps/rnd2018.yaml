# The PPO and RND rows of the RND paper's table (arXiv 1810.12894): 36 trials of 492M steps.
# The paper used a GRU policy, whereas this sweep uses a feed-forward one. docs/sweeps.md gives the cost.
env: [MontezumaRevenge, Gravitar, Venture, PrivateEye, Solaris, Pitfall]
model: [baseline, rnd]
preset: rnd2018
trials: 3
