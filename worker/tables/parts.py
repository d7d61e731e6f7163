"""A folder of Parquet parts, as Spark, Hive and warehouses write a table."""

from pathlib import Path
from urllib.parse import unquote

from worker.tables.columns import TableError

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parts_in(folder: Path) -> list[Path]:
    """At any depth, without what writers keep beside them, such as _SUCCESS, _temporary and .crc files."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise TableError(
            f"{folder} is a Delta or Iceberg table, which keeps deleted rows too; export it first"
        )
    found = [path for path in sorted(folder.rglob("*")) if _is_part(path, folder)]
    if not found:
        raise TableError(
            f"{folder} has no Parquet parts, and is not a recording; name files of other formats one by one"
        )
    return found


def partition_of(part: Path, folder: Path) -> dict[str, str | None]:
    """The columns that are in a part's path.

    >>> partition_of(Path("table/shop=A%20B/part-0"), Path("table"))
    {'shop': 'A B'}
    """
    pairs = (name.split("=", 1) for name in part.relative_to(folder).parent.parts if "=" in name)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}


def _is_part(path: Path, folder: Path) -> bool:
    names = path.relative_to(folder).parts
    if not path.is_file() or any(name[0] == "." or (name[0] == "_" and "=" not in name) for name in names):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".parquet" or file.read(4) == b"PAR1"
