"""Analyses that read a run and give a report with an overlay."""
