"""The packed encoder-decoder."""
