"""What these packages add to Ray's core. It loads without RLlib."""
