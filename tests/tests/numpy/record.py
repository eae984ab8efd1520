"""Writes what NumPy gives to `recorded/`, one case on a line. Run it again after changing docs/translation.md."""

import io
import json
import re
import warnings
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
nan, inf = np.nan, np.inf


def plain(array):
    """JSON has no NaN, so numbers are text."""
    array = np.asarray(array)
    text = lambda part: " ".join(repr(float(x)).removesuffix(".0") for x in part.ravel())
    return [array.shape, text(array.real)] + ([text(array.imag)] if np.iscomplexobj(array) else [])


def write(name, cases):
    with open(HERE / "recorded" / f"{name}.jsonl", "w") as file:
        for function, arguments, results in cases:
            results = results if isinstance(results, (tuple, list)) else [results]
            case = [function, [plain(x) for x in arguments], [plain(x) for x in results]]
            print(json.dumps(case, separators=(",", ":")), file=file)


def arrays(rng, whole):
    def some(*shape):
        return rng.integers(-9, 10, shape) if whole else rng.integers(-20, 21, shape) / 4

    vector = lambda *values: np.array(values, int if whole else float)
    top = 2**31 - 1
    odd = [vector(top, top, -top, top), vector(-top - 1, top)] if whole else [
        vector(2, nan, -1, nan, 2), vector(nan), vector(0.0, -0.0, 1, -0.0), vector(inf, 1, -inf, inf, 3)]
    filled = [some(), some(1), some(2), some(41), some(4, 6), some(3, 2, 5), vector(3, 3, 3, 3)] + odd
    empty = [some(0), some(2, 0)]

    for x in filled:
        yield "median", [x], np.median(x)
        for q in [0, 0.1, 1 / 3, 0.5, 0.9, 1] if not np.isinf(x).any() else []:
            yield "quantile", [x, q], np.quantile(x, q)
    holed = some(3, 4) if whole else np.where(np.eye(3, 4, 2), nan, some(3, 4))
    for x, axis in [(some(3, 2, 5), 0), (some(3, 4, 2), 1), (some(5), -1), (holed, 0), (holed, 1), (some(0, 3), 1)]:
        yield "median_axis", [x, axis], np.median(x, axis)
        yield "quantile_axis", [x, axis, 0.3], np.quantile(x, 0.3, axis)
    for x in filled + empty:
        values, firsts, inverse, counts = np.unique(x, True, True, True)
        yield "unique", [x], [values, counts, firsts, inverse.reshape(x.shape)]
    for n, x in enumerate(filled + empty):
        for other in [some(n), x.ravel()[::2]]:
            table = np.sort(other)
            yield "searchsorted", [table, x], [np.searchsorted(table, x, side) for side in ["left", "right"]]
            yield "isin", [x, other], np.isin(x, other)
        for edges in [vector(-4, -1, 0, 3), vector(-2, 1, 1, 3, 3)]:
            yield "histogram", [x, edges], np.histogram(x, edges)[0]
            ys = some(len(edges))
            yield "interp", [x, edges, ys], np.interp(x, edges, ys)
    yield "isin", [filled[3], filled[4]], np.isin(filled[3], filled[4])
    yield "histogram", [filled[3], vector(1)], np.histogram(filled[3], vector(1))[0]
    yield "interp", [filled[4], vector(1), vector(7)], np.interp(filled[4], [1], [7])
    if not whole:
        yield "histogram", [odd[3], vector(-inf, 2, inf)], np.histogram(odd[3], [-inf, 2, inf])[0]
        x, xs, ys = np.arange(-1, 7, 0.5), np.arange(7.0), vector(1, inf, inf, 2, nan, 3, -inf)
        yield "interp", [x, xs, ys], np.interp(x, xs, ys)
    for x, axis, counts in [(some(3), 0, [2]), (some(2, 3, 2), 1, [3]), (some(2, 3), -1, [2, 0, 1]), (some(2, 3), 0, [0]),
                            (some(2, 2), 0, [0, 0]), (some(0, 2), 1, [1, 2]), (some(0), 0, [4])]:
        yield "repeat", [x, axis, counts], np.repeat(x, counts, axis)
    for x in [some(3, 3), some(2, 2, 4), some(4, 2), some(0, 3), holed]:
        for offset in [0, 1, -1, 9]:
            yield "triangles", [x, offset], [np.tril(x, offset), np.triu(x, offset)]
        yield "diff", [x, 0], np.diff(x, axis=0)
        for mask, count in [(x > 0, None), (x > 0, 1), (x > 99, None), (some(x.shape[-1]) > 0, None)]:
            result, spread = x.copy(), np.broadcast_to(mask, x.shape)
            result[spread] = values = some(count or spread.sum())
            yield "masked_assign", [x, mask, values], result
    big = vector(1_000_000, -2_000_000)
    pairs = [(x, x) for x in odd + empty] + [(big, big + 9), (big, big + 11), (vector(3, 3), np.full((2, 1), 3))]
    pairs += [(vector(top), vector(-top))] if whole else [
        (vector(0, 1e-8), vector(0)), (vector(2e-8), vector(0)), (vector(1, -inf), vector(inf))]
    for x, y in pairs:
        yield "close", [x, y], [np.allclose(x, y), np.isclose(x, y, 0.5, 0)]
    x = vector(7, -7, 6, -6, 0, top, -top - 1) if whole else vector(7.5, -7.5, 6, -6, 0, -0.0, 1, 1e300, inf, nan)
    y = vector(2, -2, 3, -3, top) if whole else vector(2, -2, 0.1, -3, 0, inf, -inf)
    yield "floor", [x[:, None], y], np.divmod(x[:, None], y)
    if not whole:
        x = vector(0, 1, -3.5, 1000, -1000, inf, -inf, nan)
        yield "logaddexp", [x[:, None], x], np.logaddexp(x[:, None], x)
        yield "next_after", [x[:, None], x], np.nextafter(x[:, None], x)


def draws(rng):
    """The share of ten million draws that is at most each of some points."""
    def shares(sample):
        points = np.unique(np.quantile(sample, [0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999], method="lower"))
        return [points, [np.mean(sample <= point) for point in points]]

    size, items, weights = 10_000_000, np.array([2, 3, 5, 7, 11]), np.array([0, 1, 5, 0, 2])
    for mean in [0, 0.05, 3.5, 9.99, 10, 47, 120, 1e6]:
        yield "poisson", [mean], shares(rng.poisson(mean, size))
    # NumPy's own rejection test loses its digits at larger means, where the normal distribution is as good.
    yield "poisson", [1e15], shares(np.round(rng.normal(1e15, 1e15**0.5, size)))
    yield "exponential", [2.5], shares(rng.exponential(2.5, size))
    yield "choice", [items], shares(rng.choice(items, size))
    yield "choice_weighted", [items, weights], shares(rng.choice(items, size, p=weights / weights.sum()))


def transforms(rng):
    some = lambda shape: rng.integers(-20, 21, shape) / 4
    for shape, axis in [(1, 0), (2, 0), (7, 0), (12, -1), (37, 0), ((2, 3, 4), 1), ((4, 3), 0), ((0, 4), 1)]:
        x, z = some(shape), some(shape) + 1j * some(shape)
        yield "fft", [z, axis], [np.fft.fft(z, axis=axis), np.fft.ifft(z, axis=axis)]
        yield "rfft", [x, axis], [np.fft.rfft(x, axis=axis), np.fft.fft(x, axis=axis)]
        for n in sorted({1, 3, 2 * x.shape[axis] - 1, 2 * x.shape[axis], 2 * x.shape[axis] + 2}):
            yield "irfft", [z, axis, n], np.fft.irfft(z, n, axis)
    for axes in [[-2, -1], [2, 0], [0, 1, 2]]:
        x, z = some((2, 3, 4)), some((2, 3, 4)) + 1j * some((2, 3, 4))
        yield "fftn", [z, axes], [np.fft.fftn(z, axes=axes), np.fft.ifftn(z, axes=axes)]
        yield "rfftn", [x, axes], np.fft.rfftn(x, axes=axes)
        yield "irfftn", [z, axes, 5], np.fft.irfftn(z, [x.shape[axis] for axis in axes[:-1]] + [5], axes)
        yield "shift", [x, axes], [np.fft.fftshift(x, axes), np.fft.ifftshift(x, axes)]
    for n in [1, 4, 5]:
        yield "frequencies", [n, 0.1], [np.fft.fftfreq(n, 0.1), np.fft.rfftfreq(n, 0.1)]


def matrices(rng, unit):
    la = np.linalg
    some = lambda *shape: (rng.integers(-20, 21, shape) + unit * rng.integers(-20, 21, shape)) / 4
    for a in [some(1, 1), some(4, 4), some(2, 1, 3, 3), some(0, 2, 2), some(0, 0), np.eye(3)[[1, 2, 0]], np.eye(2)[::-1]]:
        n, positive = a.shape[-1], a @ a.mT.conj() + np.eye(a.shape[-1])
        for b in [some(n), some(n, 2), some(1, n, 1)] + ([some(3, n, 2)] if a.size else []):
            yield "solve", [a, b], la.solve(a, b)
        yield "inv", [a], la.inv(a)
        yield "det", [a], [la.det(a), *la.slogdet(a)]
        for power in [0, 5, -2]:
            yield "matrix_power", [a, power], la.matrix_power(a, power)
        yield "cholesky", [np.tril(positive)], la.cholesky(positive)
        yield "eigh", [np.tril(positive), positive], la.eigvalsh(positive)
        yield "eig", [a], la.eigvals(a)
    for a in [np.zeros((3, 3)), np.array([[1.0, 2], [2, 4]]), np.array([[0.0, 1, 2], [0, 3, 4], [0, 5, 7]])]:
        yield "det", [a], [la.det(a), *la.slogdet(a)]
        yield "eig", [a], la.eigvals(a)
    deficient = [some(4, 2) @ some(2, 5), np.zeros((2, 3)), np.array([[0.0, 1, 2], [0, 2, 4], [0, 3, 7]]), np.ones((3, 3))]
    for a in [some(5, 3), some(2, 4), some(2, 3, 2), some(1, 1), some(0, 3), some(3, 0)] + deficient:
        yield "svd", [a], [la.svdvals(a), la.matrix_rank(a) if a.size else 0, la.pinv(a, rtol=None)]
        yield "qr", [a], [] if any(a is other for other in deficient) else abs(la.qr(a).R)
        for b in [some(a.shape[-2]), some(a.shape[-2], 2)]:
            yield "lstsq", [a, b], la.lstsq(a, b)[0] if a.ndim == 2 else np.stack([la.lstsq(m, b)[0] for m in a])


def tables(rng):
    """Here the first field of a case is the text of a file."""
    x = np.append(rng.normal(size=(2, 3)) * [1, 1e20, 1e-20], [[nan, inf, -inf]], 0)
    for options in [{}, dict(header="a b c"), dict(delimiter=",", header="Run 3\na,b,c", footer="the end"),
                    dict(delimiter="\t", fmt="%.3f", newline="\r\n"), dict(fmt="%12.4g")]:
        np.savetxt(file := io.StringIO(), x, **options)
        yield file.getvalue(), [], np.loadtxt(file.getvalue().splitlines(), delimiter=options.get("delimiter"))


def translations():
    """Evaluates the first cell of each row from "The array API standard" on. One that assigns gives `a`."""
    page = (HERE / "../../../docs/translation.md").read_text().split("## The array API standard")[1]
    for code in re.findall(r"^\| `(.+?)` \| `", page, re.MULTILINE):
        names = dict(
            np=np, xp=np, a=np.array([[3, -1, 4], [1.5, 5, -9]]), b=np.array([[2, 7, 1], [8, -2, 8.5]]),
            v=np.array([1.0, 6, -3]), u=np.array([0.25, 0.5, 0.75]), m=np.array([[4.0, 1], [1, 3]]),
            k=np.array([5, 2, 5, 1]), z=np.array([1 + 2j, -3j, 0.5]), p=np.array([True, False, True]),
            q=np.array([True, False, False]), w=np.array([0, nan, -2, inf]))
        if " = " in code:
            exec(code, names)
        yield code, [], names["a"] if " = " in code else eval(code, names)


warnings.simplefilter("ignore")
seeded = np.random.default_rng
write("floats", arrays(seeded(0), whole=False))
write("integers", arrays(seeded(1), whole=True))
write("draws", draws(seeded(2)))
write("transforms", transforms(seeded(3)))
write("real_matrices", matrices(seeded(7), 0))
write("complex_matrices", matrices(seeded(5), 1j))
write("tables", tables(seeded(6)))
write("translations", translations())
