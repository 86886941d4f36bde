"""What the stand-in offers, with the keywords that each name accepts."""

FUNCTIONS = {
    "arange": ("dtype",),
    "ascontiguousarray": ("dtype",),
    "broadcast_to": (),
    "clip": (),
    "concatenate": ("axis",),
    "eye": ("dtype",),
    "may_share_memory": (),
    "moveaxis": (),
    "ones": (),
    "ones_like": (),
    "ndim": (),
    "shape": (),
    "shares_memory": (),
    "split": ("axis",),
    "stack": ("axis",),
    "take_along_axis": ("axis",),
    "tile": (),
    "where": (),
    "zeros": ("dtype",),
    "zeros_like": ("order",),
}
TAKE_NO_ARRAY = {"arange", "eye", "ones", "zeros"}

METHODS = {
    "all": ("axis",),
    "any": ("axis",),
    "argmin": (),
    "astype": ("order", "copy"),
    "clip": (),
    "copy": (),
    "dot": ("out",),
    "max": ("axis", "keepdims"),
    "min": ("axis", "keepdims"),
    "ravel": (),
    "reshape": (),
    "squeeze": ("axis",),
    "sum": ("axis", "keepdims"),
    "swapaxes": (),
    "trace": (),
    "transpose": (),
}
ATTRIBUTES = ("T", "base", "dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size")

UFUNCS = (
    *("add", "subtract", "multiply", "divide", "negative", "power", "matmul", "absolute", "sign"),
    *("greater", "greater_equal", "less", "less_equal", "equal", "not_equal", "bitwise_and"),
    *("bitwise_or", "bitwise_xor", "invert"),
    *("maximum", "minimum", "isnan", "isfinite", "hypot", "arctan"),
    *("tanh", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos"),
)

LIMITS = "MaxThreadsPerBlock", "MaxRegistersPerBlock", "MaxSharedMemoryPerBlockOptin"
