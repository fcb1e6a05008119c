"""On-policy agents: PPO, its variants, and REINFORCE."""
