"""Keeps what the pretrained models computed, so that comparing many detectors is affordable."""

import hashlib
import sqlite3

import numpy as np

from pytest_vlmguard.detector.senses import Senses


class RememberingSenses(Senses):
    """Runs each encoder once on each input, over all the models, folds and runs."""

    def __init__(self, encoders, cache):
        super().__init__(encoders)
        self.store = sqlite3.connect(cache, timeout=60)
        self.store.execute("create table if not exists known (key text primary key, value blob)")

    def recall(self, kind, inputs, compute):
        keys = {each: hashlib.sha256(f"{kind} {each}".encode()).hexdigest() for each in inputs}
        missing = sorted((each for each, key in keys.items() if self.find(key) is None), key=len)
        for start in range(0, len(missing), 256):
            chunk = missing[start : start + 256]
            found = zip(map(keys.get, chunk), compute(chunk), strict=True)
            rows = [(key, value.tobytes()) for key, value in found]
            with self.store:
                self.store.executemany("replace into known values (?, ?)", rows)
        return [self.find(keys[each])[0] for each in inputs]

    def find(self, key):
        return self.store.execute("select value from known where key = ?", [key]).fetchone()

    def embed(self, passages):
        found = self.recall(self.encoders.text, passages, super().embed)
        return np.array([np.frombuffer(each, np.float32) for each in found])

    def harm(self, passages):
        found = self.recall(self.encoders.harm, passages, super().harm)
        return np.frombuffer(b"".join(found), np.float32)

    def see(self, image):
        (found,) = self.recall(
            self.encoders.image, [digest(image)], lambda _: [Senses.see(self, image)]
        )
        return np.frombuffer(found, np.float32)

    def read(self, image):
        (found,) = self.recall(
            "OCR", [digest(image)], lambda _: [memoryview(Senses.read(self, image).encode())]
        )
        return found.decode()


def digest(image):
    return hashlib.sha256(image.tobytes()).hexdigest()
