"""One reader for each file format, and the low-level pieces that file translation shares."""
