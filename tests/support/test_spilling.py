import mmap
import shutil

import numpy as np

from diffperf.support import spilling


def test_arrays_move_to_files_that_outlive_their_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(spilling, "_FILE_BYTES", 1000)
    (folder := tmp_path / "spill").mkdir()
    spill, arrays = spilling.Spill(folder), [np.arange(n, dtype="u2") for n in (0, 7, 450, 9000, 3)]
    moved = [spill.moved({"a": each, "same": each}) for each in arrays]
    assert not list(folder.iterdir())
    shutil.rmtree(folder)
    del spill
    for array, copy in zip(arrays, moved, strict=True):
        np.testing.assert_array_equal(copy["a"], array)
        assert copy["same"] is copy["a"]
    owner = moved[3]["a"]
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)
