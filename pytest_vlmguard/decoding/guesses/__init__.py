"""Disguises that only the statistics of English can show, which `unmask` undoes."""
