import errno
import os

import pytest

from shrinklab.analytic.base import InputError
from shrinklab.output.folder import MANIFEST, check_folder, write_folder


def writers(text, *names):
    return {name: lambda path: path.write_text(text) for name in names}


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_text() for p in folder.rglob("*")}


def test_a_rerun_replaces_ours_removes_stale_and_leaves_the_rest(tmp_path):
    write_folder(tmp_path, writers("old", "a.csv", "posterior.nc", "edited.csv", "group-1/report.html"))
    write_folder(tmp_path / "nested", writers("other", "a.csv"))
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "edited.csv").write_text("new")
    write_folder(tmp_path, writers("fresh", "a.csv"))
    found = {name: text for name, text in contents(tmp_path).items() if not name.endswith(MANIFEST)}
    assert found == {
        "a.csv": "fresh",
        "edited.csv": "new",
        "notes.txt": "mine",
        "nested": False,
        "nested/a.csv": "other",
    }


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("theirs.csv", "is not shrinklab's"),
        ("edited.csv", "has been edited"),
        ("input.csv", "is the input"),
        ("nested/b.csv", "another run's results"),
        ("theirs.csv/b.csv", "not a folder"),
        ("../b.csv", "cannot name"),
    ],
)
def test_refusals_come_up_front_and_change_nothing(tmp_path, name, cause):
    out = tmp_path / "out"
    write_folder(out, writers("old", "edited.csv", "input.csv"))
    write_folder(out / "nested", writers("other", "a.csv"))
    (out / "theirs.csv").write_text("mine")
    (out / "edited.csv").write_text("new")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=cause):
        check_folder(out, [name], protect=[out / "input.csv"])
    with pytest.raises(InputError, match=cause):
        write_folder(out, writers("fresh", name), protect=[out / "input.csv"])
    assert contents(tmp_path) == before


def test_an_earlier_result_used_as_input_is_not_removed_as_stale(tmp_path):
    write_folder(tmp_path, writers("old", "a.csv"))
    write_folder(tmp_path, writers("fresh", "b.csv"), protect=[tmp_path / "a.csv"])
    assert (tmp_path / "a.csv").read_text() == "old"


@pytest.mark.parametrize("out", ["earlier", "new/deep"])
@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Full"), InputError)],
)
def test_a_failing_writer_leaves_no_trace(tmp_path, out, failure, seen):
    def failing(path):
        path.write_text("half")
        raise failure

    write_folder(tmp_path / "earlier", writers("old", "a.csv", "b.csv"))
    before = contents(tmp_path)
    with pytest.raises(seen):
        write_folder(tmp_path / out, writers("fresh", "a.csv") | {"b.csv": failing})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("step", range(6))
def test_an_interrupt_at_any_step_of_publishing_is_undone(tmp_path, monkeypatch, step):
    write_folder(tmp_path, writers("old", "a.csv", "old/b.csv"))
    before, move, steps = contents(tmp_path), os.replace, iter(range(100))

    def interrupted(source, target):
        move(source, target)
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, writers("fresh", "a.csv", "new/b.csv"))
    assert contents(tmp_path) == before


def test_a_read_only_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permission bits do not bind the superuser
    with pytest.raises(InputError, match="read-only"):
        check_folder(tmp_path / "out", ["a.csv"])


def test_a_damaged_manifest_claims_nothing(tmp_path):
    write_folder(tmp_path, writers("old", "a.csv"))
    (tmp_path / MANIFEST).write_text("[1")
    with pytest.raises(InputError, match="is not shrinklab's"):
        check_folder(tmp_path, ["a.csv"])
