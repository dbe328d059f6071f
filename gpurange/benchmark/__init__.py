"""The benchmark: the same frames on every device, end to end and stage by stage."""
