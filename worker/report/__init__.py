"""Pictures and previews for people to read."""

from collections.abc import Sequence
from pathlib import Path


def write(folder: Path, *, tenants: Sequence[str] = (), note: str | None = None) -> Path:
    """Draw a replay's folder as `report.html` inside it.

    The largest tenants get charts, unless `tenants` names others. `note` goes under the heading.
    """
    # The chart library is slow to import, and a preview does without it.
    from worker.report import page, replayed

    path = folder / "report.html"
    path.write_text(page.render(replayed.read(folder, tenants), note), encoding="utf-8")
    return path
