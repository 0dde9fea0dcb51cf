"""A smaller and quicker replay buffer for DQN and SAC."""
