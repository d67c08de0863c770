"""File formats: one module for each, which reads it and rewrites it, and one registry of them all."""
