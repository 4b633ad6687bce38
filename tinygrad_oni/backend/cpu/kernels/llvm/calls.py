"""Calls that Numba cannot express: by address, and into separately compiled code."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .host import IS_X86
from .lanes import call_llvm
from .memory import WORD, define


@intrinsic
def call_address(_: Any, function: Any, *arguments: Any) -> Any:
    """Call a C function that takes integers or pointers and returns nothing."""

    @define(types.void, types.int64, types.StarArgTuple.from_types(arguments))
    def typed(context: Any, builder: Any, location: Any, packed: Any) -> None:
        values = cgutils.unpack_tuple(builder, packed)
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(location, signature.as_pointer()), values)

    return typed


@intrinsic
def spin_hint(_: Any) -> Any:
    @define(types.void)
    def typed(context: Any, builder: Any) -> None:
        if IS_X86:
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return typed


def caller(resolve: Callable[[tuple[Any, ...]], tuple[str, Any]]) -> Any:
    """An intrinsic that calls the jitted function whose symbol and signature `resolve` finds."""

    @intrinsic
    def call(_: Any, *arguments: Any) -> Any:
        symbol, signature = resolve(arguments)

        @define(signature.return_type, types.StarArgTuple.from_types(signature.args))
        def typed(context: Any, builder: Any, packed: Any) -> Any:
            convention, result = context.call_conv, signature.return_type
            function_type = convention.get_function_type(result, signature.args)
            function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
            values = cgutils.unpack_tuple(builder, packed)
            return convention.call_function(builder, function, result, signature.args, values)[1]

        return typed

    return call


def job_maker(task: Any) -> Any:
    """An intrinsic that turns the arguments for `task(part, parts, *arguments)` into two addresses.

    They are a C function `(arguments, part, parts)` and its arguments, kept on the caller's stack.
    """

    @intrinsic
    def make_job(typing: Any, *arguments: Any) -> Any:
        arguments = tuple(map(types.unliteral, arguments))
        signature = typing.resolve_function_type(types.Dispatcher(task), (types.int64, types.int64, *arguments), {})

        @define(types.UniTuple(types.int64, 2), types.StarArgTuple.from_types(arguments))
        def typed(context: Any, builder: Any, packed: Any) -> Any:
            compiled = task.overloads[signature.args]
            context.add_linking_libs([compiled.library])
            entry_type = ir.FunctionType(ir.VoidType(), [packed.type.as_pointer(), WORD, WORD])
            entry = ir.Function(builder.module, entry_type, builder.module.get_unique_name("job"))
            entry.linkage = "internal"
            body = ir.IRBuilder(entry.append_basic_block())
            values = [*entry.args[1:], *cgutils.unpack_tuple(body, body.load(entry.args[0]))]
            context.call_internal_no_propagate(body, compiled.fndesc, signature, values)
            body.ret_void()
            addresses = entry, cgutils.alloca_once_value(builder, packed)
            return cgutils.pack_array(builder, [builder.ptrtoint(pointer, WORD) for pointer in addresses])

        return typed

    return make_job
