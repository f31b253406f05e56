"""`Library`: the one door to adding and searching, for Python code and front ends alike.

The add path and the exchange formats are imported where they are used, since a search should not wait for them.
"""

from __future__ import annotations

import builtins
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

from wildhash.catalog import BURST_GAP_S, EVERYTHING, Catalog, Filter, Listing, Pin, Tracks
from wildhash.catalog.database import FILE_NAME
from wildhash.catalog.verdicts import Verdict, Verdicts
from wildhash.errors import WildhashError
from wildhash.home import home
from wildhash.ingest.report import AddReport, Problem, Reporter
from wildhash.model import Bundle, Progress
from wildhash.pinning import Bundles
from wildhash.search import Frame, Hit, Interpreter, Query, Searcher, Space, check_options, clean_text
from wildhash.search.review import Shown, Sieve, topic_of

if TYPE_CHECKING:
    from wildhash.exchange.finds import Finds
    from wildhash.ingest.check import Finding
    from wildhash.ingest.checklists import NamesReport
    from wildhash.ingest.clocks import ShiftReport
    from wildhash.ingest.estimate import Estimate
    from wildhash.ingest.merge import MergeReport
    from wildhash.ingest.sites import SitesReport
    from wildhash.model.sound import Bridge
    from wildhash.names import Name, Reading
    from wildhash.search.activity import Slot
    from wildhash.search.identify import Identification
    from wildhash.search.summary import Count
    from wildhash.search.taught import Lesson

__all__ = ["AddReport", "Filter", "Frame", "Hit", "Library", "Listing", "Problem", "Query"]

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Stretch = str | tuple[float, float]
Names = str | Path | Iterable[str | Path]


class Library:
    """A folder of indexed observations, which the first `add` creates. Threads may share one.

    `folder` defaults to `WILDHASH_LIBRARY`, then to the user's data folder. `model` is a bundle, or its name or
    folder; it defaults to `WILDHASH_MODEL`, then to the one that the library is pinned to. `progress` is called with
    a label, the work done and the work in all (0 while unknown) during anything long. `sound` is a sound tower's name
    or folder; it defaults to `WILDHASH_SOUND`, then to the pinned one, then to the last that was installed.
    """

    def __init__(
        self,
        folder: PathLike | None = None,
        model: PathLike | Bundle | None = None,
        progress: Progress | None = None,
        sound: PathLike | None = None,
    ) -> None:
        self._named = folder or os.environ.get("WILDHASH_LIBRARY")
        self.folder = Path(self._named or home() / "library").expanduser().absolute()
        sound = sound or os.environ.get("WILDHASH_SOUND")
        self._bundles = Bundles(model or os.environ.get("WILDHASH_MODEL") or None, progress, sound)
        self._progress: Progress = progress or (lambda label, done, total: None)
        self._opening = threading.Lock()
        self._reader: tuple[Catalog, Searcher] | None = None
        self._kept_interpreter: Interpreter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the catalog and the towers. A bundle passed in as an object is left to its owner."""
        with self._opening:
            if self._reader:
                self._reader[0].close()
            self._reader = self._kept_interpreter = None
        self._bundles.close()

    # Adding

    def add(
        self,
        *paths: Paths,
        reencode: bool = False,
        without_missing: bool = False,
        codes_only: bool = False,
        cluster: str | None = None,
        on_problem: Callable[[Problem], None] | None = None,
    ) -> AddReport:
        """Index these files, folders and packages. It commits as it goes, and skips what the library has.

        `reencode` first moves the library to `model` or `sound`, or to the default bundle. That waits for offline
        files unless `without_missing`. `codes_only` makes a library that keeps no embeddings or thumbnails.
        `cluster` is the address of a Dask scheduler, whose workers then do the encoding.
        `on_problem` hears of each unreadable file at once; the report lists them too.
        """
        from wildhash.ingest.add import add
        from wildhash.ingest.clips import add_tracks, change_sound_tower
        from wildhash.ingest.cluster import connected
        from wildhash.ingest.packages import UNPACKED, Packages
        from wildhash.ingest.reencode import reencode as reencode_catalog

        roots = _roots(paths, required=not reencode)
        reporter = Reporter(self._progress, on_problem)
        # Re-encoding alone never creates a library.
        with connected(cluster, reporter) as workers, self._writing(create=bool(roots)) as catalog:
            packages = Packages(roots, self.folder / UNPACKED, reporter)
            if (vectors := catalog.pinned()) is None:
                catalog.pin(Pin.of(self._bundles.chosen(), codes_only))
            elif reencode or ((self._bundles.model or codes_only) and not catalog.extent().rows):  # Empty, it is free.
                begun = None if self._bundles.model else catalog.pinned("next")
                staying = begun or (vectors if self._bundles.sound and not self._bundles.model else None)
                target = self._bundles.pinned(staying.pin) if staying else self._bundles.chosen()
                codes_only = codes_only or bool(begun and begun.pin.codes_only)
                if self._bundles.sound:
                    change_sound_tower(catalog, self._bundles.bridge(None, target).tower, without_missing)
                bridge = self._bundles.bridge(pin, target) if (pin := Tracks(catalog).pin) else None
                reencode_catalog(
                    catalog, target, bridge, packages.roots, reporter, without_missing, codes_only, workers
                )
            elif codes_only and not vectors.pin.codes_only:
                raise WildhashError("this library keeps embeddings. To drop them for good, add --reencode as well.")
            add(catalog, bundle := self._bundles.pinned(catalog.vectors.pin), packages, reporter, workers)
            within = None if reencode else packages.roots
            bridge = self._bridge_for_adding(catalog, bundle) if Tracks(catalog).unfinished(True, within) else None
            add_tracks(catalog, within, bundle, bridge, reporter, workers)
        return reporter.report

    def merge(self, *others: Paths) -> MergeReport:
        """Take in other libraries, with what they were taught, and encode nothing. They are only read."""
        from wildhash.catalog.verdicts import Verdicts
        from wildhash.ingest.checklists import take_names
        from wildhash.ingest.merge import check_mergeable, merge
        from wildhash.search.taught import Taught

        if not (folders := _held_paths(others)):
            raise WildhashError("there is nothing to merge. Name another library's folder.")
        with ExitStack() as stack:
            catalogs = [stack.enter_context(Catalog(folder)) for folder in folders]
            check_mergeable(self._open()[0] if (self.folder / FILE_NAME).exists() else None, catalogs)
            with self._writing(create=True) as catalog:
                report = merge(catalog, catalogs, self._progress)
        for folder in map(Path, folders):
            Taught(self.folder).take(folder)
            Verdicts(self.folder).take(folder)
            take_names(self.folder, folder)
        return report

    def estimate(self, *paths: Paths, codes_only: bool = False) -> Estimate:
        """The time and disk that `add` would take. It writes nothing to the library."""
        import tempfile

        from wildhash.ingest.estimate import estimate
        from wildhash.ingest.packages import Packages

        roots, reporter = _roots(paths), Reporter(self._progress)
        is_new = not (self.folder / FILE_NAME).exists()
        with tempfile.TemporaryDirectory() as scratch, Catalog(scratch if is_new else self.folder, is_new) as catalog:
            pin = vectors.pin if (vectors := catalog.pinned()) else Pin.of(self._bundles.chosen(), codes_only)
            roots = Packages(roots, Path(scratch, "unpacked"), reporter).roots
            bundle = self._bundles.pinned(pin)
            return estimate(catalog, bundle, self._bridge_for_adding(catalog, bundle), pin, roots, reporter)

    # Searching

    def search(
        self,
        query: str | Query | None = None,
        k: int | None = 10,
        where: Filter = EVERYTHING,
        *,
        like: PathLike | int | None = None,
        at: Stretch | None = None,
        offset: int = 0,
        every_frame: bool = False,
        burst_gap: float = BURST_GAP_S,
        verdict: Shown | None = None,
        without: Collection[int] = (),
    ) -> builtins.list[Hit]:
        """The k observations closest to a text, to the file `like`, or to a query from `encode`. Best first.

        `at` is a stretch of a recording or video, such as "12-15". With `k` None, it gives every confident hit.
        A burst, whose frames are at most `burst_gap` seconds apart, gives only its best frame unless `every_frame`.
        `verdict` keeps the hits that were marked "right" or "wrong", or with "none" those not yet reviewed.
        `without` has the `ids` of hits to leave out, with their bursts: unlike `offset`, it holds during an `add`.
        """
        check_options(k, offset, burst_gap)
        if not isinstance(query, Query):
            query = self.encode(query, like=like, at=at)
        taxa, sieve = self._taxa(where), Sieve(verdict, without)
        return self._open()[1].search(query, k, where, offset, every_frame, burst_gap, taxa, sieve)

    def encode(
        self, text: str | None = None, *, like: PathLike | int | None = None, at: Stretch | None = None
    ) -> Query:
        """Encode a text, or `like`: a file, or a hit's id. The query's `reading` says how a text was read."""
        if like is None:
            if at is not None:
                raise WildhashError("--at chooses a stretch of an example. Name a recording or video with --like.")
            text = clean_text(text or "")
            return self._interpreter().encode(text)
        if text is not None:
            raise WildhashError("the query is both a text and an example. Give one of them.")
        if isinstance(like, int):
            from wildhash.search.held_example import encode_held

            return encode_held(self._interpreter(), self._open()[0], like, at)
        return self._interpreter().encode_like(like, at)

    def warm(self) -> None:
        """Load the towers, names and index now, so that the first query does not wait for them."""
        from PIL import Image

        bundle = (interpreter := self._interpreter(needs_photos=False)).bundle
        bundle.embed_text("a bird")
        if "photo" in bundle.manifest["towers"]:
            bundle.embed_photo(Image.new("RGB", (bundle.photo_side,) * 2, "green"))
        query = interpreter.encode("an animal")
        if self.exists():
            self.search(query)

    def exists(self) -> bool:
        """Whether anything has been added."""
        return (self.folder / FILE_NAME).exists() and bool(self._open()[0].pinned())

    def remarks(self, query: Query, where: Filter = EVERYTHING) -> builtins.list[str]:
        """What the user should know of a search: what a call was taken for, and what sound it cannot find."""
        catalog, searcher = self._open()
        with catalog.database.transaction():
            hears = (tracks := Tracks(catalog)).pin and searcher.hears(where)
            count = 0 if where.kind == ("photo",) else tracks.count_unheard()
        remarks = [query.note, query.sound().note if query.sound and hears else None]
        if count:
            remarks.append(f"Files whose sound is not searched, as it waits for `wildhash add` and a tower: {count:,}.")
        return [remark for remark in remarks if remark]

    def frame(self, id: int) -> Frame:
        """One observation, with its file."""
        return self._open()[1].frames([id])[0]

    def burst(self, id: int, burst_gap: float = BURST_GAP_S) -> builtins.list[Frame]:
        """Every frame of a hit's burst, in order of time."""
        check_options(gap_s=burst_gap)
        return self._open()[1].burst(id, burst_gap)

    def thumbnail(self, id: int) -> bytes | None:
        """A small JPEG of a hit, which is there even while its file is not."""
        return self._open()[0].thumbnail(id)

    def list(self, where: Filter = EVERYTHING) -> Iterator[Listing]:
        """Every file that passes the filter, by path, whether or not it is there now."""
        catalog, searcher = self._open()
        in_taxon = catalog.file_ids(searcher.passing(where, self._taxa(where)).tolist()) if where.taxon else None
        return catalog.listings(where, in_taxon)

    def summary(
        self, species: Names = (), where: Filter = EVERYTHING, *, burst_gap: float = BURST_GAP_S
    ) -> builtins.list[Count]:
        """Confident events by site, day and species, with zeros where a device ran and saw none.

        `species` are names, or the `Path` of a list. With none, it counts every known species that it finds.
        """
        from wildhash.search.summary import summarise

        check_options(gap_s=burst_gap)
        catalog, searcher = self._open()
        return summarise(self._interpreter(), searcher, catalog, _names(species), where, burst_gap)

    def activity(
        self, query: str | Query, where: Filter = EVERYTHING, *, burst_gap: float = BURST_GAP_S
    ) -> builtins.list[Slot]:
        """A query's confident events by local date and hour, counted as `summary` counts them."""
        from wildhash.search.activity import count_slots

        check_options(gap_s=burst_gap)
        searcher = self._open()[1]
        ids = searcher.confirmed(self._query(query), searcher.passing(where, self._taxa(where)), burst_gap)
        return count_slots(*searcher.moments(ids, burst_gap))

    def choices(self) -> dict[str, builtins.list[str]]:
        """The values that the filters `kind`, `site` and `camera` can find."""
        return {name: self._open()[0].origins(name) for name in ("kind", "site", "camera")}

    def info(self) -> dict[str, Any]:
        """What the library holds, and which bundle it is pinned to. It needs no bundle to be installed."""
        catalog = self._open()[0]
        with catalog.database.transaction():
            pin, extent, begun = catalog.vectors.pin, catalog.extent(), catalog.pinned("next")
            files, waiting = catalog.count_files()
            return {
                "library": self.folder,
                "files": files,
                "observations": extent.rows - extent.removals,
                "waiting": waiting,
                "bytes": catalog.bytes_on_disk(),
                "model": pin.name,
                "sound": sound.name if (sound := Tracks(catalog).pin) else None,
                "code_id": pin.code_id,
                "bits": pin.bits,
                "dimensions": len(pin.centre),
                "codes_only": pin.codes_only,
                "reencoding_to": begun.pin.name if begun else None,
            }

    # Review

    def review(self, query: str | Query, verdicts: Mapping[int, Verdict | None]) -> dict[int, Verdict | None]:
        """Mark observations, by id, "right" or "wrong" for a query, or with None unmark them. All or none are.

        It returns what they were before, so passing that back undoes it.
        """
        catalog, before = self._open()[0], self.verdicts(query := self._query(query))
        observations = catalog.observations([*verdicts])
        Verdicts(self.folder).put(topic_of(query), dict(zip(observations, verdicts.values(), strict=True)))
        return {id: before.get(id) for id in verdicts}

    def verdicts(self, query: str | Query) -> dict[int, Verdict]:
        """What has been marked for a query, by id."""
        return dict(self._open()[1].verdicts(self._query(query)))

    def teach_reviewed(self, name: str, query: str | Query | None = None) -> Lesson:
        """Teach a name from the verdicts of a query, by default the name itself. Offline files are left out."""
        from wildhash.search.teaching import reviewed, teach

        verdicts = self.verdicts(name if query is None else query)
        return teach(self._interpreter(), name, reviewed(self._open()[1].frames(sorted(verdicts)), verdicts))

    # Names. These work before the first `add` too.

    def import_names(self, *paths: Paths, replace: bool = False) -> NamesReport:
        """Learn the names in checklists, or in folders of them. `replace` first drops those imported before."""
        from wildhash.ingest.checklists import import_names
        from wildhash.search.known_names import imported_edition

        known = None if replace else imported_edition(self.folder)
        return import_names(self.folder, _roots(paths), known[0] if known else None, self._progress)

    def read(self, text: str) -> Reading:
        """How a query is understood. `str` of it is a sentence for the user."""
        return self._interpreter(needs_photos=False).read(text)

    def suggest(self, text: str) -> builtins.list[Name]:
        """Up to three names that the text only just misses."""
        return self._interpreter(needs_photos=False).suggest(text)

    def complete(self, text: str, limit: int = 10) -> builtins.list[Name]:
        """Names that begin with the text, as for a search box."""
        return self._interpreter(needs_photos=False).complete(text, limit)

    def identify(
        self, *paths: Paths, species: Names = (), k: int = 5, at: Stretch | None = None
    ) -> Iterator[Identification]:
        """For each file, the k likeliest of `species` or of all known species, and the narrowest confident name."""
        from wildhash.search.identify import identify

        check_options(k)
        return identify(self._interpreter(needs_photos=False), [*map(Path, _examples(paths))], _names(species), k, at)

    def teach(self, name: str, *paths: Paths, counter_examples: Paths = (), at: Stretch | None = None) -> Lesson:
        """Make a name searchable from examples of it, and of what it is not. They add to any taught before."""
        from wildhash.search import teaching

        shown = [teaching.Source(path, False, at) for path in _examples(paths)]
        shown += [teaching.Source(path, True) for path in _examples([counter_examples])]
        return teaching.teach(self._interpreter(needs_photos=False), name, shown)

    def taught(self) -> builtins.list[Lesson]:
        from wildhash.search.taught import Taught

        return Taught(self.folder).lessons()

    def unteach(self, name: str) -> None:
        from wildhash.search.teaching import unteach

        unteach(self._interpreter(needs_photos=False), name)

    def export_taught(self, folder: PathLike) -> Path:
        """Write the taught examples to a new folder, and return the path of their training manifest."""
        from wildhash.search.teaching import export_manifest

        interpreter = self._interpreter(needs_photos=False)
        return export_manifest(interpreter.taught, interpreter.lexicon, Path(folder))

    # Handing hits on

    def export(
        self,
        hits: Sequence[Hit],
        form: str,
        file: TextIO,
        *,
        query: str,
        name: str | None = None,
        decimals: int | None = None,
    ) -> builtins.list[str]:
        """Write hits as "csv", "dwc", "camtrap-dp", "geojson" or "raven", and return what the user should know.

        `name` is the scientific name to report them under. `decimals` rounds their positions.
        """
        finds = self._finds(hits, query, name, decimals)
        if form == "raven":
            from wildhash.exchange.raven import write_raven

            top_hz = self._interpreter().listener().tower.input.top_hz if any(hit.heard for hit in hits) else 0
            return write_raven(finds.hits, query, name, finds.model, top_hz, file)
        return finds.write(form, file)

    def copy(
        self, hits: Sequence[Hit], folder: PathLike, *, query: str, name: str | None = None, decimals: int | None = None
    ) -> builtins.list[str]:
        """Like `export`, to a new folder of copies, clips and a table. `decimals` rounds their own tags too."""
        from wildhash.media.copies import write_copy

        return self._finds(hits, query, name, decimals).copy_to(Path(folder), write_copy)

    def export_for_app(self, folder: PathLike) -> builtins.list[str]:
        """Write what an app needs to search the pictures without this package. It returns what was left out."""
        from wildhash.search.app_folder import write_app_folder

        return write_app_folder(self._interpreter(), *self._open(), Path(folder))

    def _finds(self, hits: Sequence[Hit], query: str, name: str | None, decimals: int | None) -> Finds:
        from wildhash.exchange.finds import Finds

        rows, model = [hit.rounded(decimals).as_dict() for hit in hits], self._open()[0].vectors.pin.version
        if any(hit.heard for hit in hits) and (pin := Tracks(self._open()[0]).pin):
            model = pin.version if all(hit.heard for hit in hits) else f"{model} and {pin.version}"
        return Finds(rows, [*Hit.__dataclass_fields__], query, f"wildhash, {model}", name, decimals)

    # Care

    def import_sites(self, table: PathLike) -> SitesReport:
        """Give folders a site, a position, a time zone and dates, from a table. It may come before or after `add`."""
        from wildhash.ingest.sites import import_sites

        [path] = _roots([table])
        with self._writing(create=True) as catalog:
            return import_sites(catalog, Path(path))

    def sites(self) -> builtins.list[dict[str, Any]]:
        """Each stay of a device at a site, from sites tables and packages, with how many files it has."""
        return self._open()[0].deployments()

    def shift_clock(
        self,
        *paths: Paths,
        by: str | None = None,
        utc_offset: str | None = None,
        where: Filter = EVERYTHING,
        together: bool = False,
    ) -> ShiftReport:
        """Correct the times of one camera's files `by` a span such as "-12h", or say what offset its clock had.

        It replaces any earlier correction of those files. Several cameras at once are refused, unless `together`.
        """
        from wildhash.ingest.clocks import shift_clock

        with self._writing() as catalog:
            return shift_clock(catalog, by, utc_offset, where, _held_paths(paths), together)

    def forget(self, *paths: Paths, where: Filter = EVERYTHING, missing: bool = False, dry_run: bool = False) -> int:
        """Drop the files that are under `paths`, pass `where` and, with `missing`, are unavailable. Says how many."""
        if not (within := _held_paths(paths)) and not where and not missing:
            raise WildhashError("say what to forget: a folder or file, a filter, or --missing.")
        with self._writing() as catalog:
            ids = [file.id for file in catalog.files(where, within) if not (missing and file.is_available())]
            if not dry_run:
                catalog.forget(ids)
        return len(ids)

    def check(self) -> builtins.list[Finding]:
        """Verify the library and the install, and repair what is derived."""
        from wildhash.checkup import checkup

        self.close()
        return checkup(self.folder, self._bundles, self._progress, bool(self._named))

    def _bridge_for_adding(self, catalog: Catalog, bundle: Bundle) -> Bridge | None:
        pin = Tracks(catalog).pin
        return self._bundles.bridge(pin, bundle) if self._bundles.has_sound_tower(pin, bundle) else None

    def _open(self) -> tuple[Catalog, Searcher]:
        with self._opening:
            if self._reader is None:
                catalog = Catalog(self.folder)
                self._reader = catalog, Searcher(catalog)
            return self._reader

    def _interpreter(self, needs_photos: bool = True) -> Interpreter:
        """For the pinned bundle or, where there is none yet and none is needed, for the one that would be pinned."""
        if needs_photos or self.exists():
            pin = self._open()[0].vectors.pin
            space = Space(self._bundles.pinned(pin), pin.codes_only)
        else:
            space = Space(self._bundles.chosen())
        if (kept := self._kept_interpreter) is None or kept.space != space:
            kept = self._kept_interpreter = Interpreter(self.folder, space, self._progress, self._bridge)
        return kept

    def _bridge(self, bundle: Bundle) -> Bridge:
        return self._bundles.bridge(Tracks(self._open()[0]).pin if (self.folder / FILE_NAME).exists() else None, bundle)

    def _query(self, query: str | Query) -> Query:
        return query if isinstance(query, Query) else self.encode(query)

    def _taxa(self, where: Filter) -> builtins.list[Query]:
        return [self._interpreter().encode_taxon(name) for name in where.taxon]

    @contextmanager
    def _writing(self, create: bool = False) -> Iterator[Catalog]:
        """The catalog, for the one process that may write to it. The derived files are brought up to date after."""
        from wildhash.ingest.lock import sole_writer

        if not create:
            self._open()
        with sole_writer(self.folder, self._progress), Catalog(self.folder, create=True) as catalog:
            yield catalog
            Searcher(catalog).save()


def _flat(paths: Iterable[Paths]) -> list[PathLike]:
    return [one for path in paths for one in ([path] if isinstance(path, str | os.PathLike) else path)]


def _roots(paths: Iterable[Paths], required: bool = True) -> list[str]:
    from wildhash.ingest.walk import real_paths

    if not (roots := real_paths(_flat(paths))) and required:
        raise WildhashError("there is nothing to add. Name a folder or a file.")
    return roots


def _examples(paths: Iterable[Paths]) -> list[str]:
    """Files as they are named, and the photos and recordings in folders."""
    from wildhash.ingest.walk import files_under

    return [file for path in _flat(paths) for file in files_under(path, ("photo", "raw", "sound"))]


def _names(species: Names) -> list[str]:
    from wildhash.names.checklists import read_species_list

    given = [species] if isinstance(species, str | Path) else species
    return [name for one in given for name in (read_species_list(one) if isinstance(one, Path) else [one])]


def _held_paths(paths: Sequence[Paths]) -> list[str]:
    """Paths as the catalog spells them. They need not be there now."""
    # An unset shell variable must not mean the current folder, nor an empty list the whole library.
    if not all(flat := _flat(paths)) or (paths and not flat):
        raise WildhashError("a path is empty. Name a folder or a file.")
    return [os.path.realpath(path) for path in flat]
