"""Pictures and previews for people to read."""

import os
from collections.abc import Sequence
from pathlib import Path

import orjson


def write(folder: Path, *, tenants: Sequence[str] = ()) -> Path:
    """Draw a replay's folder as `report.html` inside it.

    The largest tenants get charts, unless `tenants` names others.
    """
    # The chart library is slow to import, and a preview does without it.
    from worker.report import charts, contents, page
    from worker.report.folder import ReplayFolder, reading

    with reading(folder):
        read = contents.read(ReplayFolder.open(folder), tenants)
    path = folder / "report.html"
    path.write_text(page.render("report.html", **read._asdict(), charts=charts), encoding="utf-8")
    return path


def write_comparison(first: Path, second: Path, *, tenants: Sequence[str] = ()) -> tuple[Path, str | None]:
    """Compare two replays as `comparison.html` in the second's folder. Also gives any caveat."""
    from worker.report import comparison, page
    from worker.report.folder import ReplayFolder, reading

    with reading(first):
        a, listing = ReplayFolder.open(first), first / "compared.json"
        others = set(orjson.loads(listing.read_bytes())) if listing.exists() else set()
    with reading(second):
        b = ReplayFolder.open(second)
    compared = comparison.compare(a, b, list(tenants))
    # So that replaying into the first folder also removes the page.
    listing.write_bytes(orjson.dumps(sorted({*others, os.path.relpath(second.resolve(), first.resolve())})))
    path = second / "comparison.html"
    path.write_text(page.render("comparison.html", **compared._asdict()), encoding="utf-8")
    return path, compared.caveat
