"""Whole jobs, from files to files. Each command of `rise-fast` is one function here."""
