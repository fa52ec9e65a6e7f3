"""The one loader of Hugging Face models. It never runs code that comes with a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from threading import RLock
from typing import Any, Self

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import printable

# While it loads, transformers changes process-wide settings, such as torch's default dtype.
_one_at_a_time = RLock()


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A pretrained model's files. Each method raises `UsageError` if they cannot be loaded."""

    name: str
    """A Hugging Face repository, or a folder."""
    revision: str = "main"

    def pinned(self) -> Self:
        """The same model by its commit or its absolute path, so that it cannot change later."""
        if Path(self._source).is_dir():
            return type(self)(str(Path(self._source).resolve()))
        # The hub's cache keeps each file in a folder that is named after its commit.
        return type(self)(self.name, self.file("config.json").parent.name)

    def file(self, name: str) -> Path:
        """The path of one of its files, downloaded if need be."""
        with self._loading() as transformers:
            return Path(transformers.utils.cached_file(self._source, name, revision=self.revision))

    def load(self, auto_class: str, **options: Any) -> Any:
        """Its `AutoConfig`, `AutoTokenizer`, `AutoProcessor` or `AutoImageProcessor`."""
        with self._loading() as transformers:
            return getattr(transformers, auto_class).from_pretrained(
                self._source, revision=self.revision, trust_remote_code=False, **options
            )

    def load_model(self, auto_class: str, *, job: str, unused: str = "", **options: Any) -> Any:
        """Its network, as an `AutoModel` class. `options` go to `from_pretrained`.

        `job` completes "lacks weights for". Only weights with `unused` in their name may be absent.
        """
        model, report = self.load(auto_class, output_loading_info=True, **options)
        # transformers fills the gaps at random, and the model then runs as if all were well.
        if any(not unused or unused not in key for key in report["missing_keys"]):
            raise UsageError(f"{self.name} lacks weights for {job}. Name a model made for that.")
        return model

    @property
    def _source(self) -> str:
        return os.path.expanduser(self.name)

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        """Gives the `transformers` module, and turns what goes wrong into a `UsageError`."""
        is_folder = self.name.startswith((".", "~")) or Path(self.name).is_absolute()
        if is_folder and not Path(self._source, "config.json").is_file():
            raise UsageError(f"Cannot load {self.name}: no config.json is there. Check the folder.")
        try:
            import transformers
        except ImportError:
            raise UsageError(
                f'{self.name} needs transformers. Run `pip install ".[local]"` in your clone of '
                "pytest-vlmguard."
            ) from None
        try:
            with _one_at_a_time, _quiet(transformers.logging):
                yield transformers
        except Exception as error:
            raise UsageError(self._failure(error)) from None

    def _failure(self, error: Exception) -> str:
        if "trust_remote_code" in str(error):  # transformers has no exception class for this.
            return (
                f"{self.name} needs code from its own repository, which is never run. Name "
                "another model, or serve this one yourself and name it as NAME@URL."
            )
        return (
            f"Cannot load {self.name}. Check the name and the network, and set HF_TOKEN for a "
            f"gated model. {printable(shorten(f'{type(error).__name__}: {error}', 300))}"
        )


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Hides the list of unused weights and the bar for reading them. A download keeps its bar."""
    # Else transformers asks the hub, in the background, to convert a repository's old files.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
