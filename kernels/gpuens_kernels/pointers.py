"""Annotations for what compiled code receives.

The plural ones are memory. On the host such a value is a C-contiguous NumPy or CuPy array. In compiled code it is a
bare pointer to the first element, indexed flat. The CUDA launcher checks every argument against the dtype named here.
"""

from typing import Annotated, Any

import numpy as np

Int32 = Annotated[int, np.int32]  # a plain `int` has 64 bits, which cost a GPU twice as much
U8s = Annotated[Any, np.uint8]
U16s = Annotated[Any, np.uint16]
U32s = Annotated[Any, np.uint32]
I16s = Annotated[Any, np.int16]
I32s = Annotated[Any, np.int32]
I64s = Annotated[Any, np.int64]
F32s = Annotated[Any, np.float32]
F64s = Annotated[Any, np.float64]
Floats = Annotated[Any, np.float32, np.float64]
Ints = Annotated[Any, np.int32, np.int64]
