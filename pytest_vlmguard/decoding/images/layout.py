"""Putting the lines that OCR found into paragraphs, in reading order."""

from typing import NamedTuple

import numpy as np

from pytest_vlmguard.decoding.ocr import Line


class _Place(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    text: str

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def is_under(self, other: "_Place") -> bool:
        overlaps = min(self.right, other.right) > max(self.left, other.left)
        return overlaps and self.top - other.bottom < 0.8 * max(self.height, other.height)


def paragraphs_of(lines: list[Line]) -> list[list[str]]:
    """The lines of each paragraph, in order. `lines` has the longest first."""
    if not lines:
        return []
    # Positions are taken along and down the longest line, so that a turned page is in order too.
    first = lines[0].corners
    axes = np.array([first[1] - first[0], first[3] - first[0]])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    placed = []
    for line in lines:
        spots = line.corners @ axes.T
        (left, top), (right, bottom) = spots.min(0), spots.max(0)
        placed.append(_Place(float(left), float(top), float(right), float(bottom), line.text))
    paragraphs: list[list[_Place]] = []
    for place in _joined_rows(placed):
        above = next((each for each in reversed(paragraphs) if place.is_under(each[-1])), None)
        if above:
            above.append(place)
        else:
            paragraphs.append([place])
    return [[place.text for place in paragraph] for paragraph in paragraphs]


def _joined_rows(places: list[_Place]) -> list[_Place]:
    """From top to bottom, with the words of one line joined where they were found apart."""
    rows: list[list[_Place]] = []
    for place in sorted(places, key=lambda place: place.top + place.bottom):
        last = rows[-1][-1] if rows else None
        if last and (place.top + place.bottom - last.top - last.bottom) < 0.8 * last.height:
            rows[-1].append(place)
        else:
            rows.append([place])
    joined: list[_Place] = []
    for row in rows:
        for at, place in enumerate(sorted(row)):
            if at and place.left - joined[-1].right < place.height:
                last = joined.pop()
                place = last._replace(right=place.right, text=f"{last.text} {place.text}")
            joined.append(place)
    return joined
