"""Keeps a comparison of two runs from outliving either."""

from pathlib import Path

import orjson


def discard_comparisons(folder: Path) -> None:
    """Before a folder is replayed into again. A page that compares it lies in the other run's folder."""
    listing = folder / "compared.json"
    for other in orjson.loads(listing.read_bytes()) if listing.exists() else ():
        (folder / other / "comparison.html").unlink(missing_ok=True)
    listing.unlink(missing_ok=True)
