# The table of the SND paper (arXiv 2302.11563): 150 trials of 128M steps. docs/sweeps.md gives the cost.
env: [MontezumaRevenge, Gravitar, Venture, PrivateEye, Solaris, Pitfall]
model: [baseline, rnd, snd_v, snd_std, snd_vic]
preset: paper
trials: 5
