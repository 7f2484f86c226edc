"""What each PTX instruction does, in C. An opcode that is not listed here is refused.

Float arithmetic is listed only with `.rn`: without it, the assembler could fuse a multiply and an add.
"""

_INTEGERS = [f"{sign}{bits}" for sign in "sub" for bits in (16, 32, 64)]
_FLOATS = ["f32", "f64"]
_STORED = ["s8", "u8", "b8", *_INTEGERS, *_FLOATS]
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {
    "equ": "a < b || a > b",
    "neu": "a == b",
    "ltu": "a >= b",
    "leu": "a > b",
    "gtu": "a <= b",
    "geu": "a < b",
}


def _compute(result, sources, expression):
    """Give the sources the names a, b, c and d, and put the expression in the first operand."""
    names = " ".join(f"{kind} {'abcd'[i]} = get_{kind}(R({i + 1}));" for i, kind in enumerate(sources))
    return f"LANES({names} R(0) = put_{result}({expression});)"


def _integer_opcodes(kind):
    sign, bits = kind[0], int(kind[1:])
    two, wide = [kind, kind], "__int128" if sign == "s" else "unsigned __int128"
    plain = {"add": "a + b", "sub": "a - b", "mul.lo": "(u64)a * b", "mul.hi": f"({wide})a * b >> {bits}"}
    plain |= {"min": "a < b ? a : b", "max": "a > b ? a : b", "div": "b ? a / b : -1", "rem": "b ? a % b : -1"}
    logic = {"and": "a & b", "or": "a | b", "xor": "a ^ b"}
    for name, expression in (logic if sign == "b" else plain).items():
        yield f"{name}.{kind}", _compute(kind, two, expression)
    for name, symbol in _COMPARISONS.items():
        yield f"setp.{name}.{kind}", _compute("pred", two, f"a {symbol} b")
    beyond = "-(a < 0)" if sign == "s" else "0"
    yield f"shr.{kind}", _compute(kind, [kind, "u32"], f"b < {bits} ? a >> b : {beyond}")
    if sign == "b":
        yield f"not.{kind}", _compute(kind, [kind], "~a")
        yield f"shl.{kind}", _compute(kind, [kind, "u32"], f"b < {bits} ? (u64)a << b : 0")
        yield f"popc.{kind}", _compute("u32", [kind], "__builtin_popcountll(a)")
        yield f"clz.{kind}", _compute("u32", [kind], f"a ? __builtin_clzll(a) - {64 - bits} : {bits}")
        yield f"bfi.{kind}", _compute(kind, [*two, "u8", "u8"], "(b & ~(ones(d) << c)) | (a & ones(d)) << c")
        return
    yield f"mad.lo.{kind}", _compute(kind, [*two, kind], "(u64)a * b + c")
    if sign == "s":
        yield f"neg.{kind}", _compute(kind, [kind], "-a")
        yield f"abs.{kind}", _compute(kind, [kind], "a < 0 ? -a : a")
    else:
        yield f"bfe.{kind}", _compute(kind, [kind, "u8", "u8"], "a >> b & ones(c)")
    if bits < 64:
        double = f"{sign}{2 * bits}"
        yield f"mul.wide.{kind}", _compute(double, two, f"({double})a * b")
        yield f"mad.wide.{kind}", _compute(double, [*two, double], f"({double})a * b + c")
    for source in "s8", "u8", *_INTEGERS[:6]:
        yield f"cvt.{kind}.{source}", _compute(kind, [source], "a")
    for target in _FLOATS:
        yield f"cvt.rn.{target}.{kind}", _compute(target, [kind], "a")


def _float_opcodes(kind):
    two = [kind, kind]
    for name, symbol in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items():
        yield f"{name}.rn.{kind}", _compute(kind, two, f"a {symbol} b")
    for name, expression in {"rcp.rn": "1 / a", "sqrt.rn": "sqrt(a)", "neg": "-a", "abs": "fabs(a)"}.items():
        yield f"{name}.{kind}", _compute(kind, [kind], expression)
    for name in "min", "max":
        yield f"{name}.{kind}", _compute(kind, two, f"f{name}(a, b)")
    tests = {name: f"a {symbol} b" for name, symbol in _COMPARISONS.items()} | {"ne": "a < b || a > b"}
    tests |= {name: f"!({test})" for name, test in _OPPOSITES.items()} | {
        "num": "a == a && b == b",
        "nan": "a != a || b != b",
    }
    for name, expression in tests.items():
        yield f"setp.{name}.{kind}", _compute("pred", two, expression)
    yield (
        f"cvt.rzi.s64.{kind}",
        _compute("s64", [kind], "a != a || a < -0x1p63 ? INT64_MIN : a >= 0x1p63 ? INT64_MAX : (s64)a"),
    )


def _memory_opcodes(kind):
    """The address is operand 0, with the instruction's offset. ptx.py has made every space one generic one."""
    size = int(kind[1:]) // 8
    for count in 1, 2, 4:
        suffix = f"v{count}.{kind}" if count > 1 else kind
        loads = " ".join(f"R({i + 1}) = put_{kind}(p[{i}]);" for i in range(count))
        stores = " ".join(f"p[{i}] = get_{kind}(R({i + 1}));" for i in range(count))
        yield f"ld.{suffix}", f"ACCESS({kind}, {count * size}, READ, {loads})"
        yield f"st.{suffix}", f"ACCESS({kind}, {count * size}, WRITE, {stores})"
    if kind in ("u32", "s32", "u64", "s64"):
        for name, expression in {"add": "a + b", "min": "a < b ? a : b", "max": "a > b ? a : b"}.items():
            update = f"{kind} a = *p, b = get_{kind}(R(2)); *p = {expression}; R(1) = put_{kind}(a);"
            yield f"atom.{name}.{kind}", f"ACCESS({kind}, {size}, ATOMIC, {update})"


def _other_opcodes():
    for kind in *_STORED, "pred":
        yield f"mov.{kind}", _compute(kind, [kind], "a")
        yield f"selp.{kind}", _compute(kind, [kind, kind, "pred"], "c ? a : b")
    for name, symbol in {"and": "&", "or": "|", "xor": "^"}.items():
        yield f"{name}.pred", _compute("pred", ["pred", "pred"], f"a {symbol} b")
    yield "not.pred", _compute("pred", ["pred"], "!a")
    yield "cvt.f64.f32", _compute("f64", ["f32"], "a")
    yield "prmt.b32", _compute("b32", ["b32"] * 3, "permute(a | (u64)b << 32, c)")
    yield "shf.l.wrap.b32", _compute("b32", ["b32"] * 3, "(a | (u64)b << 32) << (c & 31) >> 32")
    yield "shf.r.wrap.b32", _compute("b32", ["b32"] * 3, "(a | (u64)b << 32) >> (c & 31)")
    yield "pack.b64", _compute("b64", ["b32", "b32"], "a | (u64)b << 32")
    yield "unpack.b64", "LANES(u64 a = R(2); R(0) = (u32)a; R(1) = a >> 32;)"
    yield "cvta.to.global.u64", _compute("u64", ["u64"], "a")
    yield "cvta.global.u64", _compute("u64", ["u64"], "a")
    yield "cvta.shared.u64", _compute("u64", ["u64"], "a")
    yield "cvta.to.shared.u64", _compute("u64", ["u64"], "a")
    for mode, source in {"idx": "b & 31", "up": "l - b", "down": "l + b", "bfly": "l ^ b"}.items():
        yield f"shfl.sync.{mode}.b32", f"SHUFFLE({source}, {0 if mode == 'up' else 31})"
    yield "vote.sync.ballot.b32", "u32 votes = 0; LANES(votes |= (u32)get_pred(R(1)) << l;) LANES(R(0) = votes;)"
    yield "bar.warp.sync", "warp->synced = ++machine.clock;"
    for name in "bra", "ret", "bar.sync":  # the scheduler does these
        yield name, ""


OPCODES = dict(_other_opcodes())
for _kinds, _opcodes in (_INTEGERS, _integer_opcodes), (_FLOATS, _float_opcodes), (_STORED, _memory_opcodes):
    for _kind in _kinds:
        OPCODES |= dict(_opcodes(_kind))


def c_source():
    """Return a function for each opcode, and their table."""
    functions = [f"HANDLER(op{number}) {{ {body} }}" for number, body in enumerate(OPCODES.values())]
    table = ", ".join(f"op{number}" for number in range(len(OPCODES)))
    return "\n".join([*functions, f"static const Handler handlers[] = {{{table}}};"])
