"""The one text-to-text path."""
