import csv
import json

import polars as pl

from tests.kafka.deployment import until
from tests.kafka.traffic import assert_once, judgments, logged, transactions
from tests.recording.staged import oddsmith
from worker.engine.entries import Genesis


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_topics_can_run_again_and_the_first_genesis_holds(bare):
    assert bare.command("topics", settings={"review.share": 0.03}).count("created") == 8
    assert bare.command("topics", settings={"review.share": 0.5, "topics.partitions": 9}).count("found") == 8
    (first,), (second,) = ([entry for _, entry in log] for log in logged(bare).values())
    assert isinstance(first, Genesis)
    assert first == second
    assert (first.partitions, first.settings["review"]["share"]) == (2, 0.03)
    assert "kafka" not in first.settings


def test_probabilities_follow_a_refit_and_outlast_a_restart_and_a_new_shape(bare, tmp_path):
    bare.settings |= {"calibration.every": "300ms", "labels.coverage": "all", "ranker.enabled": "false"}
    bare.command("topics")
    sent = transactions(0, 3000, ["acme"])
    files = write_lines(tmp_path / "t.jsonl", sent), write_lines(tmp_path / "j.jsonl", judgments(sent))
    assert "3,000 transactions and 3,000 judgments" in bare.command("send", files[0], "--judgments", files[1])

    def score(count):
        rows = transactions(len(sent), len(sent) + count, ["acme"])
        bare.produce("transactions", rows)
        sent.extend(rows)
        return assert_once(bare, sent)[-count:]

    worker = bare.start()
    until(lambda: any(fit["fit"] for fit in bare.read("fits")))
    calibrated = [decision for decision in score(50) if decision["probability"]]
    assert len(calibrated) > 40
    worker.stop()
    assert len(worker.events("snapshot written")) == 2
    assert bare.members() == 0

    bare.start()
    bare.produce("transactions", sent[:1])
    calibrated += (later := [decision for decision in score(50) if decision["probability"]])
    assert len(later) > 40
    assert {(d["fit"], d["shape"]) for d in calibrated} <= {(f["fit"], f["shape"]) for f in bare.read("fits")}
    assert [each["reason"] for each in bare.read("rejected")] == ["duplicate"]

    harmless = bare.command("apply", "--set", "review.share=0.02")
    assert harmless == "review.share: 0.01 -> 0.02\nKeep their forest, ranker and fit (1): 'acme'\nApplied.\n"
    preview = bare.command("apply", "--set", "forest.trees=9", "--dry-run")
    assert "regrown and refitted at once (1): 'acme'" in preview
    assert "review.share" not in preview
    assert score(1)[0]["shape"] == later[0]["shape"]

    bare.command("apply", "--set", "forest.trees=9")
    assert "already" in bare.command("apply", "--set", "forest.trees=9")
    until(lambda: bare.read("fits")[-1]["shape"] != later[0]["shape"])
    reshaped = score(300)
    assert all(decision["probability"] for decision in reshaped)
    assert reshaped[-1]["shape"] != later[0]["shape"]
    bare.command("record", "--out", tmp_path / "recording")
    assert f"Verified {len(sent):,} decisions" in oddsmith("verify", tmp_path / "recording")


def test_a_worker_reads_what_send_wrote_under_the_same_mapping_in_the_files_order(site, tmp_path):
    sent = [row | {"time": 1_750_000_000} for row in transactions(0, 200, ["shop"])]
    with (tmp_path / "ledger.csv").open("w") as file:
        rows = [[row["id"], row["time"], row["account"], 1250] for row in sent]
        csv.writer(file).writerows(
            [["REF", "WHEN", "CARD", "CENTS"], *rows, ["last", 1_750_000_000, "x", "many"]]
        )
    places = {"id": "REF", "time": "WHEN", "account": "CARD", "amount": "CENTS"}
    site.settings |= {f"input.fields.{name}": place for name, place in places.items()}
    site.settings |= {"input.tenant": "shop", "input.minor_units": "true"}
    site.command("apply", "--set", "review.sample=1")

    output = site.command("send", tmp_path / "ledger.csv")
    assert "Sent 200 transactions; refused 1 rows" in output
    assert "ledger.csv" in output
    site.start()
    assert [decision["id"] for decision in assert_once(site, sent)] == [row["id"] for row in sent]
    assert {review["amount"] for review in site.read("reviews")} == {12.5}


def test_send_needs_a_file_and_its_topics(bare, tmp_path):
    assert "name a file" in bare.command("send", code=2)
    path = write_lines(tmp_path / "t.jsonl", transactions(0, 1))
    assert "run `oddsmith topics`" in bare.command("send", path, code=1)
    assert not bare.exists("transactions")


def test_check_fails_on_a_topic_where_a_declared_name_is_never_usable(site):
    site.produce("transactions", [row | {"k": "x", "signals": {"ip": "::1"}} for row in transactions(0, 5)])
    assert "features.keys=k,ip" in site.command("check", "--set", "features.keys=k")
    assert "features.keys=k" in site.command("check", "--set", "features.signals=k", code=1)
    assert "no message has it" in site.command("check", "--set", "features.times=opened", code=1)


def test_bootstrap_reads_the_columns_that_the_log_declares(site, tmp_path):
    path = write_lines(tmp_path / "t.jsonl", transactions(0, 5))
    assert "run `oddsmith apply`" in site.command("bootstrap", path, "--set", "features.keys=k", code=1)
    site.command("apply", "--set", "features.keys=k")
    assert "no column 'k'" in site.command("bootstrap", path, code=1)


def test_bootstrap_and_send_take_a_folder_of_parts(site, tmp_path):
    for name, rows in ("past", transactions(0, 150, ["acme"])), ("today", transactions(150, 160, ["acme"])):
        pl.DataFrame(rows).write_parquet(tmp_path / name, partition_by=["tenant", "counterparty"])
    assert "Put 150 transactions" in site.command("bootstrap", tmp_path / "past")
    site.command("send", tmp_path / "today")
    assert [each["id"] for each in site.read("transactions")] == [f"t{n}" for n in range(150, 160)]
