"""bfloat16 crosses DLPack under its own type code, which NumPy does not know."""

import ctypes

import numpy as np
import pytest

import to_static as ts

# Where DLPack's header puts the dtype in each kind of capsule, on a 64-bit machine.
OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
BFLOAT = 4
NUMBERS = np.array([[1.5, -0.0], [np.inf, 3e38]], ts.bfloat16)


def dtype_in(capsule, name):
    contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = contents(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return (ctypes.c_uint8 * 4).from_address(address + OFFSETS[name])


class Producer:
    """As PyTorch offers bfloat16, by the old protocol or the new."""

    def __init__(self, array, name):
        self.bits, self.name, self.__dlpack_device__ = array.view("u2"), name, array.__dlpack_device__

    def __dlpack__(self, stream=None, **options):
        if options and self.name == b"dltensor":
            raise TypeError("unexpected keyword")
        dtype_in(capsule := self.bits.__dlpack__(**options), self.name)[0] = BFLOAT
        return capsule


versioned = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy has no DLPack 1")


@pytest.mark.parametrize("name", [b"dltensor", pytest.param(b"dltensor_versioned", marks=versioned)])
def test_bfloat16_comes_in(name):
    tensor = ts.from_dlpack(Producer(array := NUMBERS.copy().T, name))
    array[0, 0] = 7
    assert tensor.dtype == ts.bfloat16 and tensor.numpy().tobytes() == array.tobytes()


@versioned
def test_bfloat16_goes_out():
    capsule = (tensor := ts.to_tensor(NUMBERS)).__dlpack__(max_version=(1, 0))
    assert list(dtype_in(capsule, b"dltensor_versioned")) == [BFLOAT, 16, 1, 0]
    assert ts.from_dlpack(tensor).numpy().tobytes() == NUMBERS.tobytes()


def test_uint16_stays_itself():
    assert ts.from_dlpack(np.arange(3, dtype="u2")).dtype == ts.uint16
