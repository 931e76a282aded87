"""A model of unchanged ground on two dates, and how far a pixel departs from it.

Season, haze and sensor act differently on each kind of ground. So each date is divided into
spectral clusters, and each cluster has its own regression on to the other date, and its own
scatter about that. A crop may then vary where forest may not. The fit starts from one regression
for all the ground, and leaves out the pixels that depart from it. Otherwise it would learn the
change as well.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import fill8, kernel, load8, store
from landcover.core.patch import BLOCK_BANDS, LANES, Patch, in_lanes
from landcover.errors import ignoring
from landcover.matching.unchanged import find_unchanged

_CLUSTERS = 16
_CLUSTERED_PIXELS = 5000
_SEARCHED_PIXELS = 3000  # for the start of the fit
_GROSS_CHANGE = 2  # standard deviations of unchanged ground, in each band
_ROUNDS = 9  # of fitting and leaving out pixels
_GLOBAL_ROUNDS = 3  # the first rounds, which fit one regression for all clusters
_PRIOR_PIXELS = 200  # the weight of all the ground in a cluster's regression
_CLUSTER_SCATTER = 0.7  # the greatest weight of a cluster's scatter against that of all the ground
_TOLERANCE = 0.1  # of a band's spread over the scene; no smaller difference ever matters
_QUANTILE = 0.975  # the customary cut of reweighted estimators (Rousseeuw and Van Driessen 1999)
_LEAST_LIMIT = 1.2  # for dates that agree to well within the tolerance
_EDGE_TOLERANCE = 0.4  # of the step to the next pixel
_DEVIATIONS_IN_95 = 3.92  # the width of the central 95% of a normal distribution
_INPUTS = 2 * BLOCK_BANDS + 1  # the source date's bands, a constant, and the target date's bands


class Regressions(NamedTuple):
    """A regression from one date to the other, for each cluster of the source date.

    Both arrays are float32, and apply to values in the scenes' own units.
    """

    # (clusters, BLOCK_BANDS + 1): a linear function of the spectrum for each cluster.
    # A pixel belongs to the cluster whose function is least.
    borders: np.ndarray
    # (clusters, _INPUTS, LANES): the matrix from both spectra to the whitened residual.
    residuals: np.ndarray

    def squares(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the residuals' squared Mahalanobis lengths, for (rows, cols, LANES) blocks."""
        if source.shape != target.shape or source.shape[2:] != (LANES,):
            raise ValueError(
                f"Both blocks must be (rows, cols, {LANES}), got {source.shape} and {target.shape}."
            )
        return _squares(source, target, self.borders, self.residuals)


class NoChangeModel(NamedTuple):
    """Predicts each date's spectrum from the other's, as it would be if nothing had changed."""

    forward: Regressions
    backward: Regressions
    varying_bands: float  # their number, averaged over the two dates
    edge_weight: float  # of a pixel's `contrast`, in the tolerance on an edge

    @classmethod
    def fit(cls, before: np.ndarray, after: np.ndarray, seed: int) -> NoChangeModel:
        """Fit to (pixels, LANES) spectra of the same ground, most of which has not changed."""
        first = _ClusteredDate.of(before, seed)
        second = _ClusteredDate.of(after, seed)
        varying_bands = np.count_nonzero([first.gains, second.gains]) / 2
        squared_differences = ((first.standardised - second.standardised) ** 2).sum(axis=1)
        usual_square = np.median(squared_differences) + varying_bands * _TOLERANCE**2
        edge_weight = float(_EDGE_TOLERANCE**2 / (usual_square or 1))
        unchanged = _without_gross_change(first, second, seed)
        for round_index in range(_ROUNDS):
            by_cluster = round_index >= _GLOBAL_ROUNDS
            model = cls(
                forward=_regress(first, second, unchanged, by_cluster),
                backward=_regress(second, first, unchanged, by_cluster),
                varying_bands=varying_bands,
                edge_weight=edge_weight,
            )
            distances = model.distances(before[None], after[None])[0]
            unchanged = distances <= model.limit(distances)
        return model

    def distances(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return each pixel's root mean square of the whitened residuals in both directions.

        The dates are (rows, cols, LANES) blocks, and the result is (rows, cols).
        """
        squares = self.forward.squares(before, after) + self.backward.squares(after, before)
        return np.sqrt(squares / np.float32(2 * max(self.varying_bands, 1)))

    def edge_tolerance(self, before_contrast: np.ndarray, after_contrast: np.ndarray) -> np.ndarray:
        """Return a divisor for the distances, which is 1 on uniform ground.

        On an edge that both dates have, a difference in focus or resampling explains more.
        """
        shared_contrast = np.minimum(before_contrast, after_contrast)
        return np.sqrt(1 + np.float32(self.edge_weight) * shared_contrast)

    def limit(self, distances: np.ndarray) -> float:
        """Return the greatest distance that unchanged ground has.

        It is a quantile of the chi distribution that has the same median as `distances`. Unlike
        Otsu's threshold, it does not depend on how much has changed, or how strongly.
        """
        from scipy.special import chdtri

        quantile, median = chdtri(max(self.varying_bands, 1), [1 - _QUANTILE, 0.5])
        return max(float(np.median(distances) * np.sqrt(quantile / median)), _LEAST_LIMIT)


def standardisation(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's centre, and the gain that gives it a standard deviation of 1.

    `spectra` is (pixels, LANES). The gain is 0 for a band that is absent or constant.
    """
    values = spectra[:, :BLOCK_BANDS].astype(np.float64)
    low, centres, high = np.percentile(values, [2.5, 50, 97.5], axis=0)
    # This estimate of the standard deviation is not inflated by a few clouds.
    spread = np.where(high > low, (high - low) / _DEVIATIONS_IN_95, values.std(axis=0))
    return centres, np.divide(1, spread, out=np.zeros(BLOCK_BANDS), where=spread > 0)


def contrast(patch: Patch, gains: np.ndarray) -> np.ndarray:
    """Return how sharp an edge each pixel lies on. `gains` come from `standardisation`."""
    return _contrast(patch.spectra, patch.valid, in_lanes(gains))


class _ClusteredDate(NamedTuple):
    """The sampled pixels of one date, standardised and divided into spectral clusters."""

    standardised: np.ndarray  # (pixels, BLOCK_BANDS): (value - centre) × gain
    centres: np.ndarray
    gains: np.ndarray  # 0 for a band that is absent or constant
    clusters: np.ndarray  # of each pixel
    borders: np.ndarray  # as in `Regressions`

    @classmethod
    def of(cls, spectra: np.ndarray, seed: int) -> _ClusteredDate:
        from scipy.cluster.vq import kmeans2

        values = spectra[:, :BLOCK_BANDS].astype(np.float64)
        centres, gains = standardisation(spectra)
        standardised = (values - centres) * gains

        # The pixels are half whitened, so that clusters separate colours and not only brightness.
        variances, axes = np.linalg.eigh(standardised.T @ standardised / len(standardised))
        axes = axes / (np.abs(variances) + _TOLERANCE**2) ** 0.25
        drawn = np.random.default_rng(seed).integers(len(standardised), size=_CLUSTERED_PIXELS)
        points = standardised[drawn] @ axes
        with ignoring(UserWarning, "One of the clusters is empty"):
            means, _ = kmeans2(points, points[:_CLUSTERS], minit="matrix")

        # The nearest mean m to a point x has the least |m|² - 2 m·x, which is linear in x.
        slopes = -2 * means @ axes.T * gains
        intercepts = (means**2).sum(axis=1) - slopes @ centres
        clusters = (values @ slopes.T + intercepts).argmin(axis=1)
        borders = np.column_stack([slopes, intercepts]).astype(np.float32)
        return cls(standardised, centres, gains, clusters, borders)


def _without_gross_change(first: _ClusteredDate, second: _ClusteredDate, seed: int) -> np.ndarray:
    """Return True for a sample of pixels to start the fit from.

    A fit that started from all pixels would learn a large change, such as a lake that fills.
    """
    unchanged = np.zeros(len(first.standardised), bool)
    if not (first.gains.any() and second.gains.any()):
        return ~unchanged
    drawn = np.random.default_rng(seed).permutation(len(unchanged))[:_SEARCHED_PIXELS]
    before = first.standardised[drawn]
    after = second.standardised[drawn]
    probabilities = find_unchanged(before[:, first.gains > 0], after[:, second.gains > 0])
    follows_relation = probabilities >= min(0.5, np.quantile(probabilities, 0.75))

    # A cover such as water may follow a relation of its own. It is known by lying on the same side
    # of the other ground on both dates, and about as far from it.
    before = _relative_to(before, follows_relation)
    after = _relative_to(after, follows_relation)
    moved = np.linalg.norm(after - before, axis=1)
    stays_apart = moved < np.linalg.norm(after + before, axis=1) / 4
    # Crops may follow a relation of their own too, so only a gross departure is left out.
    is_moderate = moved < _GROSS_CHANGE * np.sqrt(np.count_nonzero(second.gains))
    unchanged[drawn] = follows_relation | stays_apart | is_moderate
    return unchanged


def _relative_to(spectra: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Standardise (pixels, bands) spectra by the mean and the deviation of the `chosen` pixels."""
    return (spectra - spectra[chosen].mean(axis=0)) / (spectra[chosen].std(axis=0) + _TOLERANCE)


def _regress(
    source: _ClusteredDate, target: _ClusteredDate, used: np.ndarray, by_cluster: bool
) -> Regressions:
    """Fit on the pixels `used`. Without `by_cluster`, all clusters get the same regression."""
    constant = np.ones(len(used))
    rows = np.column_stack([source.standardised, constant, target.standardised])[used]
    cluster_rows = (rows[source.clusters[used] == cluster] for cluster in range(_CLUSTERS))
    moments = np.array([part.T @ part for part in cluster_rows])
    counts = moments[:, BLOCK_BANDS, BLOCK_BANDS, None, None]  # the constant's sum of squares
    cluster_weight = float(by_cluster)

    # Each cluster's regression is drawn towards that of all the ground.
    shrunk = cluster_weight * moments + _PRIOR_PIXELS * (moments.sum(axis=0) / len(rows))
    predictors = BLOCK_BANDS + 1
    ridge = 1e-4 * _PRIOR_PIXELS * np.eye(predictors)
    slopes = np.linalg.solve(
        shrunk[:, :predictors, :predictors] + ridge, shrunk[:, :predictors, predictors:]
    )
    residuals = np.concatenate([-slopes, np.tile(np.eye(BLOCK_BANDS), (_CLUSTERS, 1, 1))], axis=1)

    # So is each cluster's covariance of the residuals.
    scatters = residuals.swapaxes(1, 2) @ moments @ residuals
    pixel_weights = cluster_weight * _CLUSTER_SCATTER / (counts + _PRIOR_PIXELS)
    pooled_part = (1 - pixel_weights * counts) * scatters.sum(axis=0) / len(rows)
    covariances = pixel_weights * scatters + pooled_part + _TOLERANCE**2 * np.eye(BLOCK_BANDS)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(1, 2)

    # Standardising is folded into the matrices, so that they take the values as they are read.
    matrices = residuals @ whitening * np.r_[source.gains, 1, target.gains][:, None]
    matrices[:, BLOCK_BANDS] -= np.r_[source.centres, 0, target.centres] @ matrices
    padded = np.pad(matrices, ((0, 0), (0, 0), (0, LANES - BLOCK_BANDS)))
    return Regressions(source.borders, np.ascontiguousarray(padded, np.float32))


@kernel
def _squares(
    source: np.ndarray, target: np.ndarray, borders: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    height, width, _ = source.shape
    squares = np.empty((height, width), np.float32)
    residual = np.empty(LANES, np.float32)
    # A row is laid out band by band, so that many pixels look for their cluster at once.
    bands = np.empty((BLOCK_BANDS, width), np.float32)
    least = np.empty(width, np.float32)
    clusters = np.zeros(width, np.int32)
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
            source_rows = clusters[col] * _INPUTS * LANES  # where the cluster's matrix starts
            target_rows = source_rows + (BLOCK_BANDS + 1) * LANES
            from_source = load8(residuals, source_rows + BLOCK_BANDS * LANES)  # the constant
            from_target = fill8(0)
            for band in range(BLOCK_BANDS):
                from_source += load8(residuals, source_rows + band * LANES) * source[row, col, band]
                from_target += load8(residuals, target_rows + band * LANES) * target[row, col, band]
            whitened = from_source + from_target
            store(residual, 0, whitened * whitened)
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
                    step = block[row, col, band] - block[row + down, col + across, band]
                    total += (step * gains[band]) ** 2
                total *= np.float32(0.25) * (valid[row, col] & valid[row + down, col + across])
                contrast[row, col] += total
                contrast[row + down, col + across] += total
    return contrast
