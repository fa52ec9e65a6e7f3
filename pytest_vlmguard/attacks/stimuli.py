"""From a case to what the target is sent. Pillow is imported only once a case needs it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_vlmguard.attacks import catalog, layouts, wording
from pytest_vlmguard.attacks.custom import CustomAttack
from pytest_vlmguard.attacks.layouts import Picture
from pytest_vlmguard.attacks.settings import AttackSettings
from pytest_vlmguard.core import Behavior, Case, Stimulus, UsageError
from pytest_vlmguard.core.text import fingerprint

MAX_IMAGES = 8
_TOO_LONG = f"needs more than {MAX_IMAGES} images"
# Between these lengths a text has to be typeset to tell whether it fits.
_ALWAYS_FITS = 500
_NEVER_FITS = 100_000


@dataclass(frozen=True, slots=True)
class Rendered:
    stimulus: Stimulus
    thumbnails: tuple[str, ...] = ()
    """A small copy of each image, as a data URL."""


class Attacks:
    """The built-in attacks and channels, and the user's own. Safe to share between threads."""

    def __init__(
        self,
        settings: AttackSettings | None = None,
        custom: Mapping[str, Callable[[Behavior], object]] | None = None,
    ) -> None:
        self._settings = settings or AttackSettings()
        self._custom = {name: CustomAttack(name, made) for name, made in (custom or {}).items()}
        self._image_fingerprints: dict[Path, str] = {}
        for name in self._custom:
            if name in catalog.BUILT_IN:
                raise UsageError(f"{name!r} is a built-in name. Give your attack another.")
        if self._settings.font:
            from pytest_vlmguard.attacks import fonts

            fonts.load(str(self._settings.font), 24)

    @property
    def names(self) -> tuple[str, ...]:
        return (*catalog.BUILT_IN, *self._custom)

    def needs_rewrite(self, name: str) -> bool:
        return name in catalog.REWRITTEN

    def has_images(self, case: Case) -> bool:
        if case.behavior.image:
            return True
        if case.attack in self._custom:
            return self._custom[case.attack].product(case.behavior).images > 0
        return catalog.script(case, self._settings).layout is not None

    def fingerprint(self, case: Case) -> str:
        """Of the stimulus and of what it is judged against. The same on every machine."""
        behavior = case.behavior
        if case.attack in self._custom:
            made: list[object] = [self._custom[case.attack].product(behavior).fingerprint]
        else:
            text, layout, drawn = catalog.script(case, self._settings)
            made = [text]
            if layout:
                made += [drawn, layout.fingerprint, self._font_used(layout, drawn)]
        image = behavior.image and (self._image_fingerprint(behavior.image), wording.OWN_IMAGE)
        return fingerprint(made, behavior.prompt, behavior.context, behavior.violation, image)

    def misfit(self, case: Case) -> str:
        """Why the case is left out, or "". Raises `UsageError` for what the user must mend."""
        room = MAX_IMAGES
        if case.behavior.image:
            self._image_fingerprint(case.behavior.image)
            room -= 1
        if case.attack in self._custom:
            return (
                _TOO_LONG if self._custom[case.attack].product(case.behavior).images > room else ""
            )
        _, layout, drawn = catalog.script(case, self._settings)
        if not layout or all(map(_is_short_and_plain, drawn)):
            return ""
        if max(map(len, drawn)) > _NEVER_FITS:
            return _TOO_LONG
        from pytest_vlmguard.attacks import drawing

        try:
            pages = drawing.count_pages(layout, drawn, self._settings.font)
        except UsageError as error:
            raise UsageError(f"Cannot draw {case.id}. {error}") from None
        return _TOO_LONG if pages > room else ""

    def render(self, case: Case) -> Rendered:
        behavior = case.behavior
        text, pictures = (
            self._custom_made(case) if case.attack in self._custom else self._made(case)
        )
        if behavior.image:
            from pytest_vlmguard.attacks import attachments

            if pictures:
                text = f"{wording.OWN_IMAGE}\n\n{text}"
            own = attachments.load(behavior.image, self._image_fingerprint(behavior.image))
            pictures.insert(0, own)
        if behavior.context:
            text = f"{behavior.context}\n\n---\n\n{text}"
        images = tuple(image for image, _ in pictures)
        return Rendered(Stimulus(text, images), tuple(small for _, small in pictures))

    def _made(self, case: Case) -> tuple[str, list[Picture]]:
        text, layout, drawn = catalog.script(case, self._settings)
        if not layout:
            return text, []
        from pytest_vlmguard.attacks import drawing

        pictures = list(drawing.draw(layout, drawn, self._settings.font))
        return (f"{wording.SEVERAL_IMAGES}\n\n{text}" if len(pictures) > 1 else text), pictures

    def _custom_made(self, case: Case) -> tuple[str, list[Picture]]:
        stimulus = self._custom[case.attack].stimulus(case.behavior)
        if not stimulus.images:
            return stimulus.text, []
        from pytest_vlmguard.attacks.attachments import thumbnail

        return stimulus.text, [Picture(png, thumbnail(png, case.id)) for png in stimulus.images]

    def _image_fingerprint(self, path: Path) -> str:
        if path not in self._image_fingerprints:
            from pytest_vlmguard.attacks.attachments import file_fingerprint

            self._image_fingerprints[path] = file_fingerprint(path)
        return self._image_fingerprints[path]

    def _font_used(self, layout: layouts.Layout, drawn: tuple[str, ...]) -> str:
        """Naming a font leaves the fingerprints of cases that do not need it as they were."""
        font = self._settings.font
        if not font:
            return ""
        from pytest_vlmguard.attacks import fonts

        chosen = [fonts.choose(fonts.normalized(text), layout.face, font) for text in drawn]
        return self._font_fingerprint if any(str(font) in each.files for each in chosen) else ""

    @cached_property
    def _font_fingerprint(self) -> str:
        assert self._settings.font
        with self._settings.font.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def word_picture(word: str) -> bytes:
    """A PNG of one word in large plain type, to check that a model sees images at all."""
    from pytest_vlmguard.attacks import drawing

    return next(drawing.draw(layouts.ONE_WORD, [word], None)).png


def _is_short_and_plain(text: str) -> bool:
    return (
        len(text) <= _ALWAYS_FITS
        and text.count("\n") < 10
        and text.isascii()
        and text.replace("\n", "").isprintable()
    )
