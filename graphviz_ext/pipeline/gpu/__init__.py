"""Compiling for a GPU that is not there.

``target`` describes a card to XLA, ``compiler`` keeps the child process in which XLA's GPU compiler runs, and
``programs`` makes stages of what it gives.
"""
