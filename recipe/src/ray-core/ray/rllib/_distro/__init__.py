"""What these packages add to RLlib. The patches only call into it."""
