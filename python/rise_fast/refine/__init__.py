"""The steps that the refined recipe adds to RISE, each on tensors and with one job."""
