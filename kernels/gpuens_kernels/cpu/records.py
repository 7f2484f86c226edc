"""Turn a kernel's arrays into pointers, and its records into references.

Numba passes a named tuple to a helper field by field, so with a hundred fields most of a kernel's compile time would go
on its calls. A reference is one pointer. Once the helpers are inlined, the fields are in registers all the same.
"""

import hashlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The Numba type of a read-only record on its kernel's stack."""

    def __init__(self, record: Any) -> None:
        self.fields, self.types = record.fields, tuple(map(_pointer_type, record))
        super().__init__(record.instance_class.__name__ + hashlib.sha256(record.name.encode()).hexdigest()[:12])


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager[types.Tuple(reference.types)].get_data_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return dict(zip(reference.fields, reference.types, strict=True)).get(name)


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    index = reference.fields.index(name)
    return context.unpack_value(builder, reference.types[index], cgutils.gep_inbounds(builder, address, 0, index))


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("kernels take C-contiguous arrays")
        return types.CPointer(kind.dtype)
    return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if not isinstance(kind, types.BaseNamedTuple):
        return value
    address = cgutils.alloca_once(builder, context.get_value_type(Reference(kind)).pointee)
    for index, field in enumerate(kind):
        own = _pointer_value(context, builder, field, builder.extract_value(value, index))
        context.pack_value(builder, _pointer_type(field), own, cgutils.gep_inbounds(builder, address, 0, index))
    return address


@intrinsic
def pointers(_: Any, argument: Any) -> Any:
    """Replace an array by its address, or a record by a reference to one of addresses.

    The kernel's caller keeps the arrays alive. A reference must not outlive the function that made it.
    """
    return _pointer_type(argument)(argument), lambda c, builder, s, args: _pointer_value(c, builder, argument, args[0])
