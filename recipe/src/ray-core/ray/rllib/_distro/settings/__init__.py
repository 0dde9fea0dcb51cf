"""Settings that are translated or refused."""
