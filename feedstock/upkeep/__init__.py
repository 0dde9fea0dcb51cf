"""The maintainer's chores: linting, rerendering, and trying solves."""
