"""Text in and text out: reading, batches, sampling, scoring and baselines."""
