"""Many defences measured from one set of calls."""
