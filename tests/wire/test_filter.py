import json

import numpy as np
import pytest

from worker import tables
from worker.settings import SettingsError, load
from worker.wire.batch import Origin
from worker.wire.envelope import Envelope, enclosed
from worker.wire.incoming import Parser

ROW = {"tenant": "acme", "id": "t", "time": "2026-03-01", "account": "a", "amount": 2}


def settings(*assignments):
    return load(None, assignments, {}).input


def test_other_records_are_passed_over_however_bad_and_one_without_the_field_is_rejected():
    rows = [
        ROW | {"meta": {"op": "C"}, "live": True},
        {"meta": {"op": "u"}, "live": True, "amount": "none of ours"},
        ROW | {"meta": {"op": "r"}, "live": False},
        ROW | {"live": True},
    ]
    values = [*(json.dumps(row).encode() for row in rows), None, b"{"]
    parser = Parser(settings("input.filter.meta.op=c, r", "input.filter.live=true"))
    batch, rejected = parser.transactions(values, range(6), Origin("in", 0))
    assert (batch.rows["offset"].tolist(), set(batch.texts)) == ([0], {"id", "account"})
    assert [(each.offset, each.field, each.reason) for each in rejected] == [
        (3, "filter.meta.op", "missing"),
        (5, None, "not_json"),
    ]
    assert len(parser.transactions(parser.encode(batch).data.splitlines(), [0], Origin("in", 0))[0]) == 1


def test_a_file_is_filtered_too(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "Status,time,account,amount,fraud\n1,2026-03-01,a,1,1\n2,?,a,?,?\n1,2026-03-02,a,3,0\n"
    )
    read = tables.read([path], settings("input.filter.status=1"), labels="fraud")
    assert (read.batch.rows["amount"].tolist(), read.labels.tolist(), read.rejected) == ([1, 3], [2, 1], [])
    assert read.filtered == 1
    with pytest.raises(tables.TableError, match="no column 'state'"):
        tables.read([path], settings("input.filter.state=1"))


@pytest.mark.parametrize(
    "assignment", ["input.filter.op=", "input.registry=https://me:secret@host", "input.registry=host"]
)
def test_an_empty_filter_or_a_bad_url_is_refused(assignment):
    with pytest.raises(SettingsError) as raised:
        settings(assignment)
    assert "secret" not in str(raised.value)


def test_the_envelope_overrides_a_message_that_mimics_it_and_mends_no_bad_one():
    values = [b'{"record:key":"forged"} ', b"{ }", b'{"a":{"b":1}', b"[1]", None]
    envelope = Envelope(
        lambda: [b'"\xff'] * 5, lambda name: [name.encode()] * 5, np.array([1500, -1, 0, 0, 0])
    )
    found = enclosed(values, envelope, [("record:key",), ("record:headers", "h"), ("record:timestamp",)])
    own = {"record:key": '"\\xff', "record:headers": {"h": "h"}}
    assert json.loads(found[0]) == own | {"record:timestamp": "1970-01-01T00:00:01.500000Z"}
    assert json.loads(found[1]) == own | {"record:timestamp": None}
    assert found[3:] == values[3:]
    with pytest.raises(json.JSONDecodeError):
        json.loads(found[2])
