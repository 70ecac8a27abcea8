"""Working through large arrays in parts, and on several cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

_CHUNK = 2**17


def chunks(length: int, width: int) -> Iterator[slice]:
    """Slices of `length` rows, each small enough that rows × `width` stays in the CPU's cache."""
    step = max(1, _CHUNK // width)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def in_threads[A, T](function: Callable[[A], T], items: Sequence[A], cores: int) -> Iterator[T]:
    """Map in order. The first call runs alone, since it may build a graph, which PyTensor cannot do in threads."""
    yield from map(function, items[:1])
    with ThreadPoolExecutor(cores) as pool:
        yield from pool.map(function, items[1:])
