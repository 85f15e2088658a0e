"""The sums that one pass over a pair gives. Parts of a pass merge into the sums of the whole."""

from math import frexp, inf
from operator import add
from typing import NamedTuple

# The columns of the per-row sums. All but the last cover what is finite on both sides.
FINITE, REF_SQUARES, TEST_SQUARES, PRODUCTS, DIFF_SQUARES, PEAK, NONFINITE = COLUMNS = range(7)


class OverRows(NamedTuple):
    """The sums of all rows. For the scaled ones, each row's are divided by its scale squared."""

    finite: int
    ref_squares: float
    test_squares: float
    products: float
    diff_squares: float
    scaled_finite: float
    scaled_ref_squares: float
    scaled_products: float
    scaled_diff_squares: float
    gain_squares: float  # of the scaled differences, what one gain per row explains
    finite_rows: int  # that have a finite element
    least_scale: float


class Totals(NamedTuple):
    """Counts cover the elements known on both sides; the rest, those finite on both."""

    known: int = 0
    ref_nan: int = 0
    test_nan: int = 0
    both_nan: int = 0
    ref_inf: int = 0
    test_inf: int = 0
    same_inf: int = 0
    ref_sum: float = 0.0
    abs_diff: float = 0.0
    ref_min: float = inf
    test_min: float = inf
    ref_max: float = -inf
    test_max: float = -inf
    fractional: bool = False  # some value is not a whole number
    peak: float = -1.0  # the largest absolute difference
    peak_at: int = -1  # its first flat position

    def merged(self, later: "Totals") -> "Totals":
        worse = later if later.peak > self.peak else self
        return Totals._make(
            [
                *map(add, self[:9], later[:9]),
                *map(min, self[9:11], later[9:11]),
                *map(max, self[11:14], later[11:14]),
                worse.peak,
                worse.peak_at,
            ]
        )

    @property
    def magnitude(self) -> float:
        return max(self.ref_max, self.test_max, -self.ref_min, -self.test_min, 0.0)

    @property
    def unit(self) -> float:
        """1, or a power of two to divide by and sum again, where squares may leave f64's range."""
        magnitude = self.magnitude
        if not magnitude or 1e-50 < magnitude < 1e50:
            return 1.0
        return 2.0 ** (frexp(magnitude)[1] - 1)
