"""Adapter primitives, and the methods built from them."""
