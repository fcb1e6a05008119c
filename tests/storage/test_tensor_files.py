import gc
import weakref

import numpy as np
import torch

from wanderlust.storage import tensor_files


def test_save_frees_copies_without_gc(tmp_path, monkeypatch):
    weak_references = []
    save_file = tensor_files.save_file

    def record_and_save(tensors, *arguments):
        weak_references.extend(weakref.ref(tensor) for tensor in tensors.values())
        save_file(tensors, *arguments)

    monkeypatch.setattr(tensor_files, "save_file", record_and_save)
    state = {"frames": [np.ones(3)], "network": {"weight": torch.ones(2, 3).T}}
    gc.disable()
    try:
        tensor_files.save_state(tmp_path / "state.safetensors", state)
        assert [reference() is None for reference in weak_references] == [True, True]
    finally:
        gc.enable()
