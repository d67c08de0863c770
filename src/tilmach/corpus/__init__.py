"""Parallel corpora: readers, writers, filters and splits."""
