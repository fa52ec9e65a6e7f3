"""The format number that every stored file carries."""

from pytest_vlmguard.core.errors import UsageError


def require_format(found: object, newest: int, where: object, fix: str) -> None:
    """Raise `UsageError` unless `found` is a format that this release reads: 1 to `newest`.

    `where` names the file, and `fix` says what to do about one that is damaged.
    """
    if type(found) is not int or found < 1:
        raise UsageError(f"{where} is damaged: its format is {found!r}. {fix}")
    if found > newest:
        raise UsageError(
            f"{where} is in the newer format {found}, and this release reads up to format "
            f"{newest}. Upgrade pytest-vlmguard."
        )
