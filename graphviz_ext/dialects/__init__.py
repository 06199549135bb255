"""Readers that turn a program of one kind into the graph model."""
