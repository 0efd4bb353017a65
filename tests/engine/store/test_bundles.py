import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gridbench.engine.core import digests as keys
from gridbench.engine.core.errors import InputError
from gridbench.engine.store.bundles import UNUSED_DAYS, storable
from gridbench.engine.store.folder import Store

DAY = 86_400
ARRAYS = arrays(st.sampled_from(["f4", "f8", "i8", "?", "U3"]), array_shapes(min_dims=0, min_side=0))


def filled(store, name, size=10):
    bundle = store.bundle("fits", name)
    bundle.put("slot", "key", {"values": np.arange(size)})
    bundle.save()
    return store.files()[-1].path


@given(st.dictionaries(st.text(), ARRAYS, max_size=4))
def test_arrays_come_back_as_they_were(tmp_path_factory, given):
    store = Store(tmp_path_factory.mktemp("store"))
    bundle = store.bundle("fits", "a")
    bundle.put("slot", "key", given, frozenset({"layout"}))
    bundle.save()
    piece = store.bundle("fits", "a").get("slot", lambda reads: "key" if reads == {"layout"} else "")
    assert [(name, a.dtype, a.shape, a.tobytes()) for name, a in piece.arrays().items()] == [
        (name, a.dtype, a.shape, a.tobytes()) for name, a in given.items()
    ]
    assert store.bundle("fits", "a").get("slot", "another key") is None


def test_objects_are_never_stored():
    assert storable({"a": np.zeros(2), "b": np.float32(1)})
    assert not storable({"a": np.empty((), object)})


def test_every_truncation_and_every_changed_byte_is_a_miss(tmp_path):
    store = Store(tmp_path)
    path = filled(store, "a")
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert store.bundle("fits", "a").get("slot", "key") is None
    path.write_bytes(whole)
    assert store.bundle("fits", "a").get("slot", "key")


def test_pieces_long_unused_go_when_their_bundle_is_next_written(tmp_path, monkeypatch):
    store, later = Store(tmp_path), time.time() + (UNUSED_DAYS + 2) * DAY
    bundle = store.bundle("fits", "a")
    for slot in ("idle", "busy"):
        bundle.put(slot, "key", {})
    bundle.save()
    monkeypatch.setattr(time, "time", lambda: later)
    bundle = store.bundle("fits", "a")
    bundle.get("busy", "key")
    bundle.put("new", "key", {})
    bundle.save()
    left = [slot for slot in ("idle", "busy", "new") if store.bundle("fits", "a").get(slot, "key")]
    assert left == ["busy", "new"]


def test_pruning_takes_the_longest_unused_and_only_its_own_files(tmp_path):
    store, paths = Store(tmp_path), {}
    for days in (200, 40, 20, 10):
        paths[days] = filled(store, days)
        os.utime(paths[days], (time.time() - days * DAY,) * 2)
    theirs = paths[10].with_name("notes.txt")
    theirs.write_text("mine")
    store.tidy()
    assert not paths[200].exists()
    assert [file.path for file in store.prune(unused=30 * DAY)] == [paths[40]]
    store.bundle("fits", 20)  # a use
    assert [file.path for file in store.prune(most=paths[20].stat().st_size)] == [paths[10]]
    store.prune(most=0)
    assert (store.files(), theirs.read_text()) == ([], "mine")


def test_a_file_in_the_way_is_bad_input(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="--store"):
        Store.at(tmp_path / "file" / "store")


@pytest.mark.parametrize("package", [keys.engine, keys.kernels])
def test_an_edit_anywhere_in_the_source_changes_the_keys(monkeypatch, tmp_path, package):
    monkeypatch.setattr(package, "__path__", [str(tmp_path)])
    (tmp_path / "checking").mkdir()
    digests = set()
    for text in ("LIMIT = 1", "LIMIT = 2", "LIMIT = 1"):
        (tmp_path / "checking" / "faults.py").write_text(text)
        digests.add(keys.code_digest.__wrapped__())
    assert len(digests) == 2
