import pytest

from stationcast.utils.atomic_write import AtomicWriter
from stationcast.utils.errors import InputError


def test_file_is_replaced_on_exit_and_keeps_its_mode(tmp_path):
    path = tmp_path / "output"
    path.write_bytes(b"old")
    path.chmod(0o600)
    mode = path.stat().st_mode
    with AtomicWriter() as writer:
        with writer.open_file(path) as file:
            file.write(b"new")
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode == mode


def test_failure_of_second_file_leaves_no_files(tmp_path):
    with pytest.raises(InputError, match="absent") as raised, AtomicWriter() as writer:
        for name in ("first", "absent/second"):
            with writer.open_file(tmp_path / name) as file:
                file.write(b"new")
    assert raised.value.kind == "cannot_write"
    assert not list(tmp_path.iterdir())
