"""The stand-in's array: a NumPy array that the host cannot see."""

from collections import Counter

import numpy as np

from .names import ATTRIBUTES, FUNCTIONS, METHODS, TAKE_NO_ARRAY, UFUNCS

counts = Counter()  # "syncs", "launches", and "atomics": sums whose order a GPU leaves to chance


def wrap(x):
    """Even a single number stays on the device."""
    if isinstance(x, np.ndarray | np.generic):
        return ndarray(np.asarray(x))
    return type(x)(map(wrap, x)) if type(x) in (list, tuple) else x


def unwrap(x):
    if isinstance(x, np.ndarray):
        raise TypeError("a host array was given where a device array is needed")
    if type(x) in (list, tuple):
        return type(x)(map(unwrap, x))
    return x._host if isinstance(x, ndarray) else x


def _key(key):
    """An index may be on either side. A mask has to be counted before the result can be made."""
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    if isinstance(key, ndarray):
        counts["syncs"] += key.dtype == bool
        return key._host
    return key


def strict(function, name, keywords):
    def call(*args, **options):
        if unknown := set(options) - set(keywords):
            raise TypeError(f"{name} takes no keyword {unknown}")
        first = args[0][0] if name in ("stack", "concatenate") else args[0]
        if name not in TAKE_NO_ARRAY and not isinstance(first, ndarray):
            raise TypeError(f"{name} needs a device array, not a {type(first).__name__}")
        result = function(*unwrap(args), **{key: unwrap(x) for key, x in options.items()})
        return wrap(tuple(result) if isinstance(result, tuple) else result)

    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __slots__ = ("__weakref__", "_host")

    def __init__(self, host):
        self._host = host

    def __array__(self, *_, **__):
        raise TypeError("a device array is not converted implicitly")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        if ufunc is np.add and method == "at":
            counts["atomics"] += 1
            return ufunc.at(unwrap(args[0]), _key(args[1]), unwrap(args[2]))
        if ufunc.__name__ not in UFUNCS or method != "__call__" or set(options) - {"out"}:
            raise TypeError(f"no ufunc {ufunc.__name__}.{method} with {list(options)}")
        if any(isinstance(x, list | tuple) for x in args):
            raise TypeError("a ufunc takes no list")
        with np.errstate(all="ignore"):  # a GPU gives no warnings
            result = ufunc(*unwrap(args), **{key: unwrap(x) for key, x in options.items()})
        return options["out"][0] if options else wrap(result)

    def __array_function__(self, function, _, args, options):
        name = function.__name__
        if name not in FUNCTIONS:
            return NotImplemented
        return strict(function, name, FUNCTIONS[name])(*args, **options)

    def __getitem__(self, key):
        result = self._host[_key(key)]
        return wrap(self._host[*np.index_exp[_key(key)], ...] if np.isscalar(result) else result)

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise TypeError("a list cannot be assigned to a device array")
        self._host[_key(key)] = unwrap(value)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def get(self):
        counts["syncs"] += 1
        return self._host.copy()

    def item(self):
        return self.get().item()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __repr__(self):
        return repr(self.get())


for _name, _keywords in METHODS.items():
    setattr(ndarray, _name, strict(getattr(np.ndarray, _name), _name, _keywords))
for _name in ATTRIBUTES:
    setattr(ndarray, _name, property(lambda self, name=_name: wrap(getattr(self._host, name))))
