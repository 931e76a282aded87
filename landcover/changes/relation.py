"""What one date's spectra say of the other's on unchanged ground, and how far a pixel departs from that.

Season, haze and sensor act differently on each kind of ground. So each date is divided into spectral clusters, and each
cluster has its own regression on to the other date and its own scatter about it. A crop may then vary where forest may
not. The fit starts from one regression for all the ground and leaves out what departs from it, or it would learn
the change as well.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import fill8, kernel, load8, store
from landcover.core.patch import BLOCK_BANDS, LANES, Patch, in_lanes
from landcover.errors import ignoring

_CLUSTERS, _CLUSTERED_ROWS = 16, 5000
_PLAIN_ROUNDS, _ROUNDS = 3, 9  # with one regression, and in all
_PRIOR_ROWS = 200  # the say of all the ground in a cluster's regression
_OWN_SCATTER = 0.7  # the most that a cluster's own scatter counts against that of all the ground
_TOLERANCE = 0.1  # of a band's spread over the scene: no smaller difference matters, however alike the dates are
_QUANTILE = 0.975  # the customary cut of reweighted estimators (Rousseeuw and Van Driessen 1999)
_LEAST_LIMIT = 1.2  # where the dates agree to well within the tolerance
_EDGE_SLACK = 0.4  # of the step to the next pixel
_INPUTS = 2 * BLOCK_BANDS + 1  # the bands of both dates, and a constant


class Regressions(NamedTuple):
    """From one date to the other. Both arrays are float32, and take values as they are read."""

    borders: np.ndarray  # (clusters, BLOCK_BANDS + 1): the cluster whose linear function of a spectrum is least owns it
    residuals: np.ndarray  # (clusters, _INPUTS, LANES): from both spectra to the whitened residual

    def squares(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis lengths of the residuals, for two (rows, cols, LANES) blocks."""
        if source.shape != target.shape or source.shape[2:] != (LANES,):
            raise ValueError(
                f"Both blocks must be (rows, cols, {LANES}), got {source.shape} and {target.shape}."
            )
        return _squares(source, target, self.borders, self.residuals)


class Relation(NamedTuple):
    forward: Regressions
    backward: Regressions
    bands: float  # that vary, on average over the dates
    edge_gains: (
        np.ndarray
    )  # float32 (2, LANES): from a step between pixels of each date to the doubt that it adds

    @classmethod
    def fit(cls, before: np.ndarray, after: np.ndarray, seed: int) -> Relation:
        """From (pixels, LANES) spectra of the same ground, most of which has not changed."""
        first, second = _Date.of(before, seed), _Date.of(after, seed)
        bands, unchanged = (
            np.count_nonzero([first.gains, second.gains]) / 2,
            np.ones(len(before), bool),
        )
        usual = np.median(((first.standard - second.standard) ** 2).sum(1)) + bands * _TOLERANCE**2
        edge_gains = np.array(
            [in_lanes(date.gains * _EDGE_SLACK / np.sqrt(usual or 1)) for date in (first, second)]
        )
        for done in range(_ROUNDS):
            local = done >= _PLAIN_ROUNDS
            forward, backward = (
                _regress(first, second, unchanged, local),
                _regress(second, first, unchanged, local),
            )
            relation = cls(forward, backward, bands, edge_gains)
            distances = relation.distances(before[None], after[None])[0]
            unchanged = distances <= relation.limit(distances)
        return relation

    def distances(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For each pixel of two blocks, the root mean square of the whitened residuals in both directions."""
        squares = self.forward.squares(before, after) + self.backward.squares(after, before)
        return np.sqrt(squares / np.float32(2 * max(self.bands, 1)))

    def edge_slack(self, before: Patch, after: Patch) -> np.ndarray:
        """What to divide distances by. On an edge that both dates have, unlike focus or resampling explains more."""
        first, second = (
            _contrast(patch.spectra, patch.valid, gains)
            for patch, gains in zip((before, after), self.edge_gains, strict=True)
        )
        return np.sqrt(1 + np.minimum(first, second))

    def limit(self, distances: np.ndarray) -> float:
        """The most that unchanged ground departs: a quantile of the chi distribution that has the same median.

        Unlike Otsu's threshold, it owes nothing to how much has changed, or how strongly.
        """
        from scipy.special import chdtri

        high, middle = chdtri(max(self.bands, 1), [1 - _QUANTILE, 0.5])
        return max(float(np.median(distances) * np.sqrt(high / middle)), _LEAST_LIMIT)


class _Date(NamedTuple):
    standard: np.ndarray  # (pixels, BLOCK_BANDS): (value - centre) × gain
    centres: np.ndarray
    gains: np.ndarray  # 0 for a band that is absent or constant
    clusters: np.ndarray  # of each pixel
    borders: np.ndarray

    @classmethod
    def of(cls, spectra: np.ndarray, seed: int) -> _Date:
        from scipy.cluster.vq import kmeans2

        values = spectra[:, :BLOCK_BANDS].astype(np.float64)
        low, centres, high = np.percentile(values, [2.5, 50, 97.5], axis=0)
        spread = np.where(
            high > low, (high - low) / 3.92, values.std(0)
        )  # the deviation, but for a few clouds
        gains = np.divide(1, spread, out=np.zeros(BLOCK_BANDS), where=spread > 0)
        standard, random = (values - centres) * gains, np.random.default_rng(seed)
        # Half whitened, so that clusters part colours and not only brightness.
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        axes = axes / (np.abs(variances) + _TOLERANCE**2) ** 0.25
        rows = standard[random.integers(len(standard), size=_CLUSTERED_ROWS)] @ axes
        with ignoring(UserWarning, "One of the clusters is empty"):
            means = kmeans2(rows, rows[:_CLUSTERS], minit="matrix")[0]
        slopes = -2 * means @ axes.T * gains
        borders = np.column_stack([slopes, (means**2).sum(1) - slopes @ centres])
        clusters = (values @ slopes.T + borders[:, -1]).argmin(1)
        return cls(standard, centres, gains, clusters, borders.astype(np.float32))


def _regress(source: _Date, target: _Date, used: np.ndarray, local: bool) -> Regressions:
    """Fit on the pixels `used`. Unless `local`, every cluster gets the regression of all the ground."""
    rows = np.column_stack([source.standard, np.ones(len(used)), target.standard])[used]
    parts = (rows[source.clusters[used] == cluster] for cluster in range(_CLUSTERS))
    moments, inputs = np.array([part.T @ part for part in parts]), BLOCK_BANDS + 1
    counts, overall = moments[:, BLOCK_BANDS, BLOCK_BANDS, None, None], moments.sum(0) / len(rows)
    steadied = local * moments + _PRIOR_ROWS * overall
    ridge = 1e-4 * _PRIOR_ROWS * np.eye(inputs)
    slopes = np.linalg.solve(steadied[:, :inputs, :inputs] + ridge, steadied[:, :inputs, inputs:])
    residuals = np.concatenate([-slopes, np.tile(np.eye(BLOCK_BANDS), (_CLUSTERS, 1, 1))], axis=1)
    scatters = residuals.swapaxes(1, 2) @ moments @ residuals
    own = local * _OWN_SCATTER / (counts + _PRIOR_ROWS)
    covariances = own * scatters + (1 - own * counts) * scatters.sum(0) / len(rows)
    whitening = np.linalg.inv(
        np.linalg.cholesky(covariances + _TOLERANCE**2 * np.eye(BLOCK_BANDS))
    ).swapaxes(1, 2)
    # Standardising is folded into the matrices.
    matrices = residuals @ whitening * np.r_[source.gains, 1, target.gains][:, None]
    matrices[:, BLOCK_BANDS] -= np.r_[source.centres, 0, target.centres] @ matrices
    padded = np.pad(matrices, ((0, 0), (0, 0), (0, LANES - BLOCK_BANDS)))
    return Regressions(source.borders, np.ascontiguousarray(padded, np.float32))


@kernel
def _squares(
    source: np.ndarray, target: np.ndarray, borders: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    height, width, _ = source.shape
    squares, residual = np.empty((height, width), np.float32), np.empty(LANES, np.float32)
    # A row is laid out band by band, so that many pixels look for their cluster at once.
    bands = np.empty((BLOCK_BANDS, width), np.float32)
    least, clusters = np.empty(width, np.float32), np.zeros(width, np.int32)
    for row in range(height):
        for col in range(width):
            least[col] = np.inf
            for band in range(BLOCK_BANDS):
                bands[band, col] = source[row, col, band]
        for cluster in range(len(borders)):
            for col in range(width):
                value = borders[cluster, BLOCK_BANDS]
                for band in range(BLOCK_BANDS):
                    value += borders[cluster, band] * bands[band, col]
                clusters[col] = cluster if value < least[col] else clusters[col]
                least[col] = min(value, least[col])
        for col in range(width):
            at = clusters[col] * _INPUTS * LANES
            expected, found = load8(residuals, at + BLOCK_BANDS * LANES), fill8(0)
            for band in range(BLOCK_BANDS):
                expected += load8(residuals, at + band * LANES) * source[row, col, band]
                found += (
                    load8(residuals, at + (BLOCK_BANDS + 1 + band) * LANES) * target[row, col, band]
                )
            store(residual, 0, (expected + found) * (expected + found))
            total = np.float32(0)
            for band in range(BLOCK_BANDS):
                total += residual[band]
            squares[row, col] = total
    return squares


@kernel
def _contrast(block: np.ndarray, valid: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Each pixel's squared steps to its four neighbours, summed over bands and averaged."""
    height, width = valid.shape
    contrast = np.zeros((height, width), np.float32)
    for down, across in ((0, 1), (1, 0)):
        for row in range(height - down):
            for col in range(width - across):
                total = np.float32(0)
                for band in range(BLOCK_BANDS):
                    total += (
                        (block[row, col, band] - block[row + down, col + across, band])
                        * gains[band]
                    ) ** 2
                total *= np.float32(0.25) * (valid[row, col] & valid[row + down, col + across])
                contrast[row, col] += total
                contrast[row + down, col + across] += total
    return contrast
