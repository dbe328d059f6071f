"""Plumbing that every package uses: devices, arrays, text, TOML fields, optional extras, the log, and display."""
