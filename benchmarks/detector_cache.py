"""Keeps what the pretrained models computed, so that comparing many detectors is affordable."""

import hashlib
import sqlite3

import numpy as np

from pytest_vlmguard.detector import storage
from pytest_vlmguard.detector.embedders import Embedders


class CachedEmbedders(Embedders):
    """Runs each text model once on each passage, over all the detectors, folds and runs."""

    def __init__(self, checkpoints, cache):
        super().__init__(checkpoints, storage.FORMAT)
        self.store = sqlite3.connect(cache, timeout=60)
        self.store.execute("create table if not exists known (key text primary key, value blob)")

    def embed_text(self, passages):
        return self.recall(self.checkpoints.text, passages, super().embed_text)

    def embed_for_triage(self, passages):
        return self.recall(f"triage {self.checkpoints.triage}", passages, super().embed_for_triage)

    def harm_scores(self, passages):
        return self.recall(self.checkpoints.harm, passages, super().harm_scores).ravel()

    def recall(self, model, passages, compute):
        keys = {each: hashlib.sha256(f"{model} {each}".encode()).hexdigest() for each in passages}
        missing = sorted((each for each, key in keys.items() if self.find(key) is None), key=len)
        for start in range(0, len(missing), 256):
            chunk = missing[start : start + 256]
            rows = [(keys[k], row.tobytes()) for k, row in zip(chunk, compute(chunk), strict=True)]
            with self.store:
                self.store.executemany("replace into known values (?, ?)", rows)
        return np.array([np.frombuffer(self.find(keys[each])[0], np.float32) for each in passages])

    def find(self, key):
        return self.store.execute("select value from known where key = ?", [key]).fetchone()
