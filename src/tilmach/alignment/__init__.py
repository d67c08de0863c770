"""Sentence alignment: from two documents to a corpus."""
