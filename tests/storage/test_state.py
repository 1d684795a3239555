import pickle

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import to_static as ts


def test_nested_values_come_back(tmp_path):
    arrays = [
        np.arange(6).reshape(2, 3).T.astype(dtype)
        for dtype in (bool, "uint8", "float16", ml_dtypes.bfloat16, "complex64", "complex128")
    ]
    plain = {"epoch": 3, 7: (None, True, float("inf"), "é"), "a/b": np.float32(2), "a": {"b": np.zeros((0, 2))}}
    ts.save({"tensors": [ts.to_tensor(x) for x in arrays], "plain": plain}, tmp_path / "new" / "file")
    loaded = ts.load(tmp_path / "new" / "file")
    assert repr(loaded["plain"]) == repr(plain)
    for tensor, array in zip(loaded["tensors"], arrays, strict=True):
        assert ts.is_tensor(tensor) and tensor.dtype == array.dtype and np.array_equal(tensor.numpy(), array)


def test_files_are_plain_safetensors(tmp_path):
    ts.save(ts.nn.Linear(2, 3).state_dict(), tmp_path / "ours")
    arrays = safetensors.numpy.load_file(tmp_path / "ours")
    assert {key: x.shape for key, x in arrays.items()} == {"weight": (2, 3), "bias": (3,)}
    safetensors.numpy.save_file(arrays, tmp_path / "theirs")
    assert np.array_equal(ts.load(tmp_path / "theirs", return_numpy=True)["weight"], arrays["weight"])


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    ts.save([1], tmp_path / "file")
    with pytest.raises(TypeError, match="model is a ReLU.*state_dict"):
        ts.save({"model": ts.nn.ReLU()}, tmp_path / "file")
    assert ts.load(tmp_path / "file") == [1] and [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-3], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:-1] + b"\x01", "checksum"),
        (lambda data: data.replace(b"state 1", b"state 2"), "newer"),
        (lambda data: pickle.dumps({}), "Pickles are never loaded"),
    ],
)
def test_bad_files(change, message, tmp_path):
    ts.save(ts.ones([3]), path := tmp_path / "file")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        ts.load(path)
