import stat

import pytest

from tests.recording.staged import oddsmith, staged
from worker.engine.entries import Genesis
from worker.recording.folder import INDEX, Recording, RecordingError
from worker.recording.recorder import recording_to


def contents(path):
    return {each.relative_to(path): each.read_bytes() for each in path.rglob("*") if each.is_file()}


def test_only_its_owner_can_read_a_recording(tmp_path):
    tmp_path.chmod(0o755)
    staged().record(tmp_path, start=3)
    modes = {(each.is_dir(), stat.S_IMODE(each.stat().st_mode)) for each in [tmp_path, *tmp_path.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_several_runs_and_an_interrupted_one_leave_what_a_single_run_does(tmp_path):
    site, path = staged(), tmp_path / "several"
    site.record(path, stop=12)

    def interrupted():
        with recording_to(path, site.engine.genesis) as recorder:
            recorder.add_entries(0, [12], [site.log[11]])
            recorder.add_messages("decisions", 0, 0, [b"half"])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert "offsets 0 to 11" in oddsmith("verify", path)
    assert contents(site.record(path)) == contents(site.record(tmp_path / "single"))


def test_it_refuses_another_deployment_other_files_a_second_writer_and_a_shrunken_topic(tmp_path):
    site = staged()
    path = site.record(tmp_path / "recording")
    before = contents(path)
    with (
        pytest.raises(RecordingError, match="another deployment"),
        recording_to(path, Genesis(b"x" * 32, "", 1, {})),
    ):
        pass
    with pytest.raises(RecordingError, match="holds other files"):
        site.record(tmp_path)
    with pytest.raises(RecordingError, match="recreated or cut short"):
        site.record(path, stop=5)
    with recording_to(path, site.engine.genesis), pytest.raises(RecordingError, match="is writing"):
        site.record(path)
    assert contents(path) == before


def test_a_tombstone_or_a_newline_stays_one_line(tmp_path):
    with recording_to(tmp_path, staged().engine.genesis) as recorder:
        recorder.add_messages("decisions", 0, 0, [None, b"a\nb"])
    assert Recording.open(tmp_path).output_file("decisions", 0, 0).read_bytes() == b"null\na\rb\n"


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (INDEX, lambda data: data.replace(b'"version": 1', b'"version": 2'), "has format 2"),
        (INDEX, lambda data: data[:50], "is damaged"),
        ("log/0.entries", lambda data: data[:-9], "damaged or cut short"),
        ("log/0.entries", lambda data: data[:99] + bytes(9) + data[108:], "damaged or cut short"),
        ("checkpoints/*", lambda data: data[:-9], "cannot be restored"),
    ],
)
def test_damage_is_named(tmp_path, name, spoil, cause):
    (file,) = staged().record(tmp_path, start=3).glob(name)
    file.write_bytes(spoil(file.read_bytes()))
    assert cause in oddsmith("verify", tmp_path, code=1)
