"""The `clean` job. It sits above `corpus` because its optional semantic filter needs PyTorch."""
