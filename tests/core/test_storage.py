import os
import stat
from pathlib import Path

import pytest

from audit import InputError
from audit.core.storage import replacing


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("permissions", [0o600, 0o664])
def test_a_file_keeps_its_mode_and_is_private_meanwhile(permissions):
    path = Path("report.html")
    path.touch()
    path.chmod(permissions)
    with replacing(path) as scratch:
        scratch.write_text("new")
        assert mode(scratch) == 0o600
    assert (path.read_text(), mode(path)) == ("new", permissions)


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(exists):
    link, target = Path("latest.csv"), Path("blob")
    if exists:
        target.write_text("old")
    link.symlink_to(target)
    with replacing(link) as scratch:
        assert scratch.suffix == ".csv"
        scratch.write_text("new")
    assert link.is_symlink() and target.read_text() == "new"


def test_a_pipe_is_refused_and_kept():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="pipe"), replacing(Path("pipe")) as scratch:
        scratch.write_text("new")
    assert Path("pipe").is_fifo()


def test_a_failed_write_leaves_only_the_old_file():
    path = Path("report.html")
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert {each: each.read_text() for each in Path().iterdir()} == {path: "old"}
