"""The kernel language, its records, and the devices that compile and run it."""
