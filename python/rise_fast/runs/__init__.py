"""Run folders: what `label` and `predict` write, and what `train` and `export` read."""
