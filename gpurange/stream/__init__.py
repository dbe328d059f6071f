"""A scanning line: frames or strips in as they come, results out in order."""
