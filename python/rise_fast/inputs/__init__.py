"""Finds and reads what users bring: pictures and masks, in files or in memory."""
