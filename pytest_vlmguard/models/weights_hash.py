"""The identity of weights in a folder, which must not depend on where the folder is."""

import hashlib
from pathlib import Path

_SUFFIXES = (".safetensors", ".bin", ".json", ".jinja")
_SAMPLES = 256
_SAMPLE_BYTES = 4096


def identify_folder(source: str) -> dict[str, str]:
    """Empty for a name on the hub. Large files are sampled: training changes them throughout."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        return {}
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in _SUFFIXES and path.is_file():
            size = path.stat().st_size
            with path.open("rb") as file:
                for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                    file.seek(offset)
                    digest.update(file.read(_SAMPLE_BYTES))
    return {"model": folder.absolute().name, "weights": digest.hexdigest()[:16]}
