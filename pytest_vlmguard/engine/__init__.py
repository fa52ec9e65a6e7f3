"""Scheduling, limits and retries: from cases to a finished run folder."""
