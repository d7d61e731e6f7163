"""Ids for the rows that came without one: a digest of the row, and its count among rows just like it.

So an id does not depend on a file's name, format or order, and a file sent twice makes duplicates.
"""

from dataclasses import replace

import numpy as np
import polars as pl
import xxhash

from worker.tables.text import lines_of
from worker.wire.batch import IDENTIFIERS, Batch
from worker.wire.json_column import Column, JsonColumn, objects


def with_ids(batch: Batch) -> Batch:
    """The batch must hold every row of each of its times."""
    each, null = np.arange(len(batch)), JsonColumn.of([None])
    ids = batch.texts.get("id") or null.take(0 * each)
    if (given := ids.filled).all():
        return batch
    columns: dict[str, Column] = {
        name: (JsonColumn.of_array(batch.rows[name]), each) for name in ("time", "amount")
    }
    for name in IDENTIFIERS[1:]:
        columns[name] = (batch.texts[name], each) if name in batch.texts else (null, 0 * each)
    # Without quotes, 7 and "7" are the same identifier.
    bodies = objects(columns).data.replace(b'"', b"").splitlines()
    rows = pl.DataFrame(
        {"digest": list(map(xxhash.xxh3_64_hexdigest, bodies)), "tenant": batch.rows["tenant"].copy()},
        schema_overrides={"digest": pl.String},
    )
    made = rows.select(pl.format("{}-{}", "digest", pl.col("digest").cum_count().over("tenant", "digest")))
    both = JsonColumn.concat([ids, lines_of(made.to_series())])
    return replace(batch, texts=batch.texts | {"id": both.take(np.where(given, each, len(batch) + each))})
