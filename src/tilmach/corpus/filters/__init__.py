"""Measuring pairs, thousands at a time, and judging them against `CleaningSettings`."""
