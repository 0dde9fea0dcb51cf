"""Agents that take turns: their returns, and how far back each can look."""
