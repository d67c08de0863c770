"""Encoders with a task's head, and running them over texts."""
