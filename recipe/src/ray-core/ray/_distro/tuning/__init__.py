"""Keeps a Tune experiment on local storage through a signal, a kill, a power cut or a full disk."""
