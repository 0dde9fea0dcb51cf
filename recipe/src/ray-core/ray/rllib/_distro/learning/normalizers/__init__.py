"""Keeps what Gymnasium's NormalizeObservation and NormalizeReward learn, which RLlib loses."""
