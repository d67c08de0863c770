"""Files that come back in their own format, with only the text changed."""
