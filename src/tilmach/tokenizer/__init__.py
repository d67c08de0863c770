"""Token layouts, subwords, and the letters and language codes that are added to them."""
