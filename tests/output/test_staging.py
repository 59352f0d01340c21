"""Staging folders are ordinary folders, and outlive no run."""

import os
import subprocess
import sys

import pytest

from shrinklab.output.folder import write_folder
from shrinklab.output.staging import staging_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and permission bits")

WAITING_WRITER = """
import sys
from pathlib import Path
from shrinklab.output.folder import write_folder

def write(path):
    path.write_text("late")
    print("writing", flush=True)
    sys.stdin.read()

write_folder(Path(sys.argv[1]), {"a.csv": write})
"""


def write(out):
    write_folder(out, {"a.csv": lambda path: path.write_text("whole")})


def unfinished(out):
    return list(out.glob(".shrinklab-unfinished-*"))


@pytest.fixture
def other_run(tmp_path):
    write(tmp_path)
    command = [sys.executable, "-c", WAITING_WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() and unfinished(tmp_path)
        yield process


def test_permissions_are_those_of_any_new_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with staging_folder(tmp_path) as folder:
        assert folder.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_terminated_run_clears_up(tmp_path, other_run):
    other_run.terminate()
    assert other_run.wait(30) == 143 and not unfinished(tmp_path)
    assert (tmp_path / "a.csv").read_text() == "whole"


def test_the_next_run_clears_up_after_a_killed_one(tmp_path, other_run):
    other_run.kill()
    other_run.wait()
    assert unfinished(tmp_path)
    write(tmp_path)
    assert not unfinished(tmp_path)


def test_a_live_run_is_left_alone(tmp_path, other_run):
    write(tmp_path)
    other_run.stdin.close()
    assert other_run.wait(30) == 0 and (tmp_path / "a.csv").read_text() == "late"


def test_a_folder_without_a_lock_is_cleared_only_when_old(tmp_path):
    old, recent = (tmp_path / f".shrinklab-unfinished-{name}" for name in ("old", "recent"))
    old.mkdir()
    recent.mkdir()
    os.utime(old, (0, 0))
    write(tmp_path)
    assert unfinished(tmp_path) == [recent]
