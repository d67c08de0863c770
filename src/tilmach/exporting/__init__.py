"""Runs as checkpoints that other libraries load."""
