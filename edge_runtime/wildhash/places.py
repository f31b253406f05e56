"""Positions, as devices write them and as people type them."""

import re

from wildhash.errors import WildhashError

Place = tuple[float, float] | tuple[None, None]
NOWHERE: Place = (None, None)
EARTH_RADIUS_KM = 6371.0

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_DEGREES = rf"([A-Z]?)\s*([+-]?){_NUMBER}(?:[°º:\s]+(?:{_NUMBER}(?:['\u2032\u2019:\s]+(?:{_NUMBER}\W*)?)?)?)?([A-Z]?)"


def device_place(latitude: float, longitude: float) -> Place:
    """The position, unless it is off the globe or the 0, 0 of a receiver with no fix."""
    if latitude == longitude == 0 or not (abs(latitude) <= 90 and abs(longitude) <= 180):  # NaN fails too.
        return NOWHERE
    return round(latitude, 7), round(longitude, 7)


def read_place(latitude: str, longitude: str) -> Place:
    """A position in decimal degrees, with a point or a comma, or in degrees, minutes and seconds."""
    if not latitude and not longitude:
        return NOWHERE
    if not latitude or not longitude:
        raise WildhashError(f"the {'longitude' if latitude else 'latitude'} is missing. Give both, or neither.")
    return device_place(read_degrees(latitude, "latitude"), read_degrees(longitude, "longitude"))


def read_degrees(text: str, axis: str) -> float:
    limit, hemispheres = (90, "NS") if axis == "latitude" else (180, "EW")
    spelled = text.strip().lstrip("'").upper().replace("\u2212", "-")[:60]
    if re.fullmatch(rf"[+-]?{_NUMBER}E[+-]\d\d?", spelled):  # as R writes 0.0001
        spelled = f"{float(spelled.replace(',', '.')):.12f}"
    if match := re.fullmatch(_DEGREES, spelled):
        before, sign, *numbers, after = match.groups()
        parts = [float(number.replace(",", ".")) for number in numbers if number]
        degrees = sum(part / 60**place for place, part in enumerate(parts))
        is_clear = before + after in ("", *hemispheres) and (sign, before + after) != ("-", hemispheres[0])
        if is_clear and degrees <= limit and max(parts[1:], default=0) < 60:
            return -degrees if sign == "-" or before + after == hemispheres[1] else degrees
    raise WildhashError(f"'{text}' is not a {axis}. Write decimal degrees from -{limit} to {limit}, such as -33.45.")
