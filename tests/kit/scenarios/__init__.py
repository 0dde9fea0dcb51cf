"""What the tests of installed packages share: environments, configs, and ways to run them."""
