"""Compares labellers: their latency, throughput, memory and quality on the same pictures."""
