"""The TensorFlow flavour. It goes when upstream drops the old API stack."""
