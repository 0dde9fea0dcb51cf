"""Ways to use less time and memory, none of which changes a result."""
