"""Device arrays: the few methods of cupy.ndarray that gpuens uses, no more forgiving than CuPy's."""

import weakref

import numpy as np

_ALIGNMENT = 512  # of CuPy's memory pool


class UninitialisedRead(Exception):
    """An operation read device memory that nothing has written."""


class Allocation:
    """A block of one device's memory, which counts as used until the last view of it is dropped."""

    def __init__(self, gpu, n_bytes):
        self.gpu, self.device = gpu, gpu.cupy.cuda.Device()
        block = np.full(n_bytes + _ALIGNMENT, 0xAB, np.uint8)
        self.bytes = block[-block.ctypes.data % _ALIGNMENT :][:n_bytes]
        gpu.pool.malloc(n_bytes)
        weakref.finalize(self, gpu.pool.free, n_bytes)


class DeviceArray:
    """Holds its values, and beside them an array of the same shape whose bytes are 0xFF once written."""

    __array_ufunc__ = None

    def __init__(self, allocation, values, known):
        self._allocation, self._values, self._known = allocation, values, known
        self.device = allocation.device
        for name in "shape", "dtype", "size", "ndim", "nbytes", "flags":
            setattr(self, name, getattr(values, name))

    @classmethod
    def empty(cls, gpu, shape, dtype, order="C"):
        dtype = np.dtype(dtype)
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise ValueError(f"Unsupported dtype {dtype}")
        known = np.zeros(shape, f"u{dtype.itemsize}", order)
        allocation = Allocation(gpu, known.nbytes)
        return cls(allocation, allocation.bytes.view(dtype).reshape(shape, order=order), known)

    @classmethod
    def holding(cls, gpu, values):
        array = cls.empty(gpu, values.shape, values.dtype.newbyteorder("="), "F" if values.flags.fnc else "C")
        array._write(values)
        return array

    def _write(self, values):
        self._values[...], self._known[...] = values, np.iinfo(self._known.dtype).max

    def _read(self):
        if not (self._known == np.iinfo(self._known.dtype).max).all():
            raise UninitialisedRead(f"an array of shape {self.shape} and dtype {self.dtype} was never fully written")
        return self._values

    def _view(self, select):
        return DeviceArray(self._allocation, select(self._values), select(self._known))

    def compute(self, operation, *others):
        """Return `operation` of this array and others as a new array, as one of CuPy's own kernels would."""
        gpu = self._allocation.gpu
        for array in self, *others:
            gpu.check_operand(array)
        gpu.count_launch("cupy")
        return DeviceArray.holding(gpu, np.asarray(operation(*(array._read() for array in (self, *others)))))

    def window(self):
        return self._values.ctypes.data, self._known.ctypes.data, self.nbytes

    @property
    def __cuda_array_interface__(self):
        return {**self._values.__array_interface__, "version": 3, "owner": self}

    def __dlpack__(self):
        return self

    def __dlpack_device__(self):
        return 2, self.device.id

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __bool__(self):
        raise TypeError("The truth of a device array is a hidden wait. Please use `.get()`.")

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, int | np.integer | slice) for part in index):
            raise NotImplementedError("the stand-in has basic indexing only")
        return self._view(lambda array: array[(*index, ...)])

    def __setitem__(self, index, source):
        self._allocation.gpu.check_operand(self)
        self[index]._write(source.compute(np.array)._values)

    def astype(self, dtype):
        return self.compute(lambda values: values.astype(dtype))

    def __add__(self, other):
        return self.compute(np.add, other)

    def __sub__(self, other):
        if isinstance(other, DeviceArray):
            return self.compute(np.subtract, other)
        return self.compute(lambda values: values - float(other))

    def copy(self):
        return self.compute(lambda values: values.copy())

    def reshape(self, *shape):
        return (self if self.flags.c_contiguous else self.copy())._view(lambda array: array.reshape(shape))

    def __eq__(self, other):
        return self.compute(np.equal, other)

    @property
    def T(self):
        return self._view(np.transpose)

    def ravel(self):
        return self._view(np.ravel) if self.flags.c_contiguous else self.compute(np.ravel)

    def take(self, indices, axis=None):
        return self.compute(lambda values, at: values.take(at, axis, mode="wrap"), indices)

    def argmax(self, axis=None):
        return self.compute(lambda values: values.argmax(axis))

    def __gt__(self, scalar):
        return self.compute(lambda values: values > float(scalar))

    def __truediv__(self, scalar):
        return self.compute(lambda values: values / float(scalar))

    def __rsub__(self, scalar):
        return self.compute(lambda values: float(scalar) - values)

    def sort(self):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        negative_nans = (np.isnan(self._values) & np.signbit(self._values)).sum()
        ordered = self.compute(np.sort)._values
        self._write(np.roll(ordered, negative_nans) if self.ndim == 1 else ordered)  # as CuPy 14.2's radix sort does

    def fill(self, value):
        self._allocation.gpu.check_operand(self)
        self._allocation.gpu.count_launch("cupy")
        self._write(value)

    def set(self, host):
        if not isinstance(host, np.ndarray) or (host.dtype, host.shape) != (self.dtype, self.shape):
            raise TypeError("only a NumPy array of the same dtype and shape can be set")
        self._write(host)

    def get(self, stream=None, out=None):
        if not (self.flags.c_contiguous or self.flags.f_contiguous):  # CuPy gathers it on the device first
            return DeviceArray.holding(self._allocation.gpu, self._read()).get(stream, out)
        self._allocation.gpu.count_wait()
        if out is None:
            return self._read().copy()
        if (out.dtype, out.shape) != (self.dtype, self.shape):
            raise TypeError("`out` must have the same dtype and shape")
        out[...] = self._read()
        return out
