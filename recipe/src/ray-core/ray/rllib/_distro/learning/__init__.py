"""What an algorithm needs in order to learn the right answer."""
