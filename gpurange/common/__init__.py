"""Plumbing that every package uses: devices, arrays, optional extras, the log and TOML fields."""
