import numpy as np

from worker.wire.batch import TRANSACTION, Batch, Origin
from worker.wire.json_column import JsonColumn


def batch(tenants, source, **texts):
    rows = np.zeros(len(tenants), TRANSACTION)
    rows["tenant"] = np.arange(len(tenants))
    return Batch(
        tenants, [Origin(source)], rows, {name: JsonColumn.of(values) for name, values in texts.items()}
    )


def test_concat_merges_tenants_and_origins_and_fills_absent_columns():
    first, second = (
        batch(["a", "b"], "x", id=["1", "2"]),
        batch(["c", "a"], "y", id=["3", "4"], device=[7, "d"]),
    )
    both = Batch.concat([first, second])
    assert [both.tenants[code] for code in both.rows["tenant"]] == ["a", "b", "c", "a"]
    assert [both.origins[code].source for code in both.rows["origin"]] == ["x", "x", "y", "y"]
    assert both.texts["device"].values() == [None, None, 7, "d"]
    assert second.rows["tenant"].tolist() == [0, 1]
