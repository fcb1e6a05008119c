"""Experience collection, and the buffers that store it: rollout, replay, episode and self-imitation buffers."""
