"""Pretrained checkpoints and run folders: family tables, tokenizers, loading and saving."""
