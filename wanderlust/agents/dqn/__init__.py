"""The DQN family: one agent class, whose settings select the head, the target rule and the extensions."""
