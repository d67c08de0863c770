"""Greedy, beam and sampled decoding over token ids."""
