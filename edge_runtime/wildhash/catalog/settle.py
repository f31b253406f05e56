"""A file's time and place, out of what the file, its package, its site and the user each say."""

from typing import NamedTuple

from wildhash.catalog.deployments import Deployment
from wildhash.catalog.records import FileRecord
from wildhash.times import Shift, Time, offset_between


class Settled(NamedTuple):
    settled_at: str | None
    settled_source: str | None
    settled_latitude: float | None
    settled_longitude: float | None
    local_time: str | None
    moment: int | None
    site: str | None
    deployment_code: str | None


def settle(file: FileRecord, stated: Deployment | None, given: Deployment | None) -> Settled:
    """`stated` is the file's deployment according to its package, and `given` according to a sites table."""
    time, source = capture_time(file)
    local = time.in_zone(given.zone) if time and given and given.zone else time
    places = [
        (file.content.latitude, file.content.longitude),
        (file.notes.stated_latitude, file.notes.stated_longitude),
    ]
    places += [(one.latitude, one.longitude) for one in (stated, given) if one]
    place = next((place for place in places if place[0] is not None), (None, None))
    site, code = (named.site, named.code) if (named := stated or given) else (None, None)
    if time and local:
        return Settled(str(time), source, *place, str(local), local.seconds, site, code)
    return Settled(None, None, *place, None, None, site, code)


def capture_time(file: FileRecord) -> tuple[Time | None, str | None]:
    """The device's time once corrected, and where it came from."""
    notes, time, source = file.notes, file.content.time, file.content.time_source
    # A package comes first, since that is where people correct a clock. But a bare date is worth less than a tag.
    if notes.stated_at and ((stated := Time(notes.stated_at, notes.stated_offset)).has_clock or not time):
        if time and stated.offset == "+00:00" and (offset := offset_between(time, stated)):
            stated = stated.in_zone(offset)  # The package speaks UTC, and the file shows the device's zone.
        time, source = stated, "package"
    if not time:
        return None, None
    if any(shift := Shift(notes.shift_months, notes.shift_s)) or notes.clock_offset:
        time = shift.applied(Time(time.wall, (time.has_clock and notes.clock_offset) or time.offset))
        source = f"{(source or '').partition(', taken as')[0]}, corrected"
    return time, source
