"""`hf:` models, run in this process. Only `backend` and `worker` import without torch."""
