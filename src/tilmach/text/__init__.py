"""Languages, lines, sentences and placeholders."""
