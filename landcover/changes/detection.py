"""Finding, date by date, the objects that changed more than season, haze and sensor explain.

Each pixel has a baseline: an earlier date that showed it in its present state. A new date is
compared with the baseline, which is how a date under cloud is bridged.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from landcover.changes.comparisons import NO_DATE, Comparisons, departures, present_dates
from landcover.changes.cover_types import GREATEST_FACTOR, LEAST_FACTOR
from landcover.changes.no_change import contrast
from landcover.core.patch import BLOCK_BANDS, LANES, Patch
from landcover.core.stripes import MAX_GAP, WIDEST_GAP, gaps_amid_clear
from landcover.io.maps.strength import LIKELY_CHANGE, THRESHOLD

NEIGHBOUR_REACH = MAX_GAP // 2  # pixels from a stripe to the neighbour that it follows
_STRONG = 2.5  # thresholds; such a departure needs no other date to confirm it
# Ground that may be changing slowly keeps its baseline for up to this many dates, so that small
# steps can add up.
_OLDEST_BASELINE = 4


class ChangedObjects(NamedTuple):
    """The objects that changed on one date."""

    labels: np.ndarray  # int32 (rows, cols), from 0; -1 on other ground
    baselines: np.ndarray  # (objects,): the date that each was compared with
    before: np.ndarray  # (objects, LANES): its mean spectrum on that date
    has_returned: np.ndarray  # (objects,): it looks again as it did before its first change


class Step(NamedTuple):
    """What one date shows of a window. The masks and `strength` are (rows, cols)."""

    date: int
    compared: np.ndarray  # with an earlier date, itself or through a neighbour
    changed: np.ndarray
    strength: np.ndarray  # on the scale of the strength raster; 0 where nothing was compared
    objects: ChangedObjects
    # The flat positions of the pixels in gaps, and of the neighbour that each of them follows.
    gaps: np.ndarray
    neighbours: np.ndarray


class _Members(NamedTuple):
    """The pixels of some objects."""

    pixels: np.ndarray  # flat positions in the window
    objects: np.ndarray  # of each pixel, from 0
    total: int  # the number of objects

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average a value of each pixel by object. NaN is left out, and no value gives NaN."""
        is_known = ~np.isnan(values)
        counts = np.bincount(self.objects, is_known, self.total)
        sums = np.bincount(self.objects, np.where(is_known, values, 0), self.total)
        return np.divide(sums, counts, out=np.full(self.total, np.nan), where=counts > 0)

    def only(self, chosen: np.ndarray) -> _Members:
        """Keep the objects for which `chosen` is True, and number them anew."""
        kept = chosen[self.objects]
        numbers = np.cumsum(chosen) - 1
        return _Members(self.pixels[kept], numbers[self.objects[kept]], int(chosen.sum()))


class Detector:
    """Follows one window through the dates. `patches` has that window of each date."""

    def __init__(self, comparisons: Comparisons, patches: Sequence[Patch]) -> None:
        self._comparisons = comparisons
        self._patches = patches
        self._shape = patches[0].valid.shape
        # From here on, an image is flat.
        self._spectra = [patch.spectra.reshape(-1, LANES) for patch in patches]
        self._seen = [patch.valid.ravel() for patch in patches]
        self._contrasts = [
            contrast(patch, gains).ravel()
            for patch, gains in zip(patches, comparisons.gains, strict=True)
        ]
        self._baseline = np.where(self._seen[0], np.int16(0), np.int16(NO_DATE))
        self._earlier_baseline = np.full_like(self._baseline, NO_DATE)  # since the last change
        self._origin = np.full_like(self._baseline, NO_DATE)  # the baseline of the first change

    def steps(self) -> Iterator[Step]:
        """Yield what each date after the first shows."""
        earlier_stripes = self._stripes(0)
        for date in range(1, len(self._patches)):
            stripes = self._stripes(date)
            # A pixel that an earlier stripe hid may have no baseline to be compared with.
            in_gap = stripes | (earlier_stripes & self._patches[date].valid)
            step = _across_gaps(self._compare(date), in_gap)
            earlier_stripes |= stripes
            if date + 1 < len(self._patches):
                self._advance(step)
            yield step

    def _stripes(self, date: int) -> np.ndarray:
        if self._comparisons.striped[date]:
            patch = self._patches[date]
            return gaps_amid_clear(patch.status, is_clear=patch.valid)
        return np.zeros(self._shape, bool)

    def _compare(self, date: int) -> Step:
        distances = self._distances(date)
        compared = ~np.isnan(distances).reshape(self._shape)
        scores = departures(distances.reshape(self._shape), compared)

        # Only an object that holds a high score can have a high mean, so the rest is not segmented.
        candidates = _widened(_widened(scores > 1 / GREATEST_FACTOR)) & compared
        members = self._segment(date, candidates)
        scores = scores.ravel()
        object_scores = members.mean(scores[members.pixels])
        scores[members.pixels] = object_scores[members.objects]

        may_have_changed = object_scores > 1 / GREATEST_FACTOR
        members = members.only(may_have_changed)
        object_scores = object_scores[may_have_changed]
        baselines, before, after = self._mean_spectra(date, members)
        is_near_threshold = object_scores < 1 / LEAST_FACTOR
        for baseline in present_dates(baselines):
            chosen = is_near_threshold & (baselines == baseline)
            comparison = self._comparisons.between(baseline, date)
            assert comparison
            object_scores[chosen] *= comparison.cover_types.factors(before[chosen], after[chosen])
        scores[members.pixels] = object_scores[members.objects]

        has_changed = object_scores > 1
        if len(self._patches) > 2:
            is_weak = has_changed & (members.mean(distances[members.pixels]) < _STRONG)
            has_changed[is_weak] = self._lasts(date, members.only(is_weak))
        members = members.only(has_changed)
        labels = np.full(self._shape, -1, np.int32)
        labels.flat[members.pixels] = members.objects
        from_origin = self._mean_distances(members, self._origin[members.pixels], date)
        objects = ChangedObjects(
            labels, baselines[has_changed], before[has_changed], has_returned=from_origin <= 1
        )
        strength = self._strength(date, scores, compared.ravel()).reshape(self._shape)
        no_pixels = np.empty(0, np.intp)
        return Step(date, compared, labels >= 0, strength, objects, no_pixels, no_pixels)

    def _strength(self, date: int, scores: np.ndarray, compared: np.ndarray) -> np.ndarray:
        """Rescale scores, so that the usual departure from each pixel's baseline becomes 0."""
        baselines = np.where(compared, self._baseline, np.int16(NO_DATE))
        strength = np.zeros_like(scores)
        for baseline in present_dates(baselines):
            comparison = self._comparisons.between(baseline, date)
            assert comparison
            gain = np.float32(THRESHOLD / (1 - comparison.usual))
            rescaled = np.maximum(scores - comparison.usual, 0) * gain
            np.copyto(strength, rescaled, where=baselines == baseline)
        return strength

    def _distances(self, date: int) -> np.ndarray:
        """Return each pixel's distance from its baseline in thresholds, or NaN if it has none."""
        baselines = np.where(self._seen[date], self._baseline, np.int16(NO_DATE))
        distances = np.full(baselines.shape, np.nan, np.float32)
        for baseline in present_dates(baselines):
            comparison = self._comparisons.between(baseline, date)
            if comparison is None:
                continue
            is_chosen = baselines == baseline
            # Most pixels have the date before as their baseline, and need not be gathered.
            pixels: np.ndarray | slice = slice(None)
            if baseline < date - 1:
                pixels = np.flatnonzero(is_chosen)
            tolerance = comparison.no_change.edge_tolerance(
                self._contrasts[baseline][pixels], self._contrasts[date][pixels]
            )
            values = comparison.distances(
                self._spectra[baseline][pixels], self._spectra[date][pixels]
            )
            distances[pixels] = np.where(is_chosen[pixels], values / tolerance, distances[pixels])
        return distances

    def _segment(self, date: int, ground: np.ndarray) -> _Members:
        """Segment a date together with the one before, so that an edge in either one counts."""
        pixels = np.flatnonzero(ground)
        if not len(pixels):
            return _Members(pixels, pixels, 0)
        second = self._comparisons.segmenters[date]
        assert second
        first = self._comparisons.segmenters[date - 1] or second
        joint = replace(
            first, gains=first.gains + second.gains, scale=(first.scale + second.scale) / 2
        )
        blocks = (self._patches[date - 1].spectra, self._patches[date].spectra)
        labels = joint(self._patches[date]._replace(blocks=blocks, valid=ground))
        objects = labels.take(pixels).astype(np.intp)
        return _Members(pixels, objects, int(objects.max()) + 1)

    def _mean_spectra(
        self, date: int, members: _Members
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each object's commonest baseline, and its mean spectrum then and on `date`."""
        pixel_baselines = self._baseline[members.pixels]
        votes = np.bincount(
            members.objects * date + pixel_baselines, minlength=members.total * date
        )
        baselines = votes.reshape(members.total, date).argmax(axis=1)
        before = np.zeros((members.total, LANES), np.float32)
        after = np.zeros_like(before)
        for baseline in present_dates(baselines):
            used = (pixel_baselines == baseline) & (baselines[members.objects] == baseline)
            objects = members.objects[used]
            sizes = np.maximum(np.bincount(objects, minlength=members.total), 1)
            for means, source in ((before, baseline), (after, date)):
                spectra = self._spectra[source].take(members.pixels[used], axis=0)
                for band in range(BLOCK_BANDS):
                    means[:, band] += np.bincount(objects, spectra[:, band], members.total) / sizes
        return baselines, before, after

    def _lasts(self, date: int, members: _Members) -> np.ndarray:
        """Tell whether other dates confirm each object's weak departure.

        The next clear date must differ from the baseline too, and be more like this date. And this
        date must also differ from the baseline before. A date that does not exist is no objection.
        """
        following = np.full(len(members.pixels), NO_DATE)
        for later in range(len(self._patches) - 1, date, -1):
            following[self._seen[later][members.pixels]] = later
        baseline_to_next = self._mean_distances(members, self._baseline[members.pixels], following)
        now_to_next = self._mean_distances(members, date, following)
        earlier_to_now = self._mean_distances(members, self._earlier_baseline[members.pixels], date)
        reverts = baseline_to_next <= 1
        is_other_change = now_to_next > (1 + baseline_to_next) / 2
        baseline_was_odd = earlier_to_now <= 1
        return ~(reverts | is_other_change | baseline_was_odd)

    def _mean_distances(
        self, members: _Members, dates: np.ndarray | int, other_dates: np.ndarray | int
    ) -> np.ndarray:
        distances = self._comparisons.distances(self._spectra, members.pixels, dates, other_dates)
        return members.mean(distances)

    def _advance(self, step: Step) -> None:
        """Make this date the baseline of the pixels that it shows in their present state."""
        seen = self._seen[step.date]
        changed = step.changed.ravel()
        strength = step.strength.ravel()
        is_first_change = changed & (self._origin == NO_DATE)
        self._origin[is_first_change] = self._baseline[is_first_change]

        may_be_changing = (strength > LIKELY_CHANGE) | (self._origin != NO_DATE)
        is_recent = self._baseline > max(step.date - _OLDEST_BASELINE, NO_DATE)
        is_outlier = (strength > THRESHOLD) & (self._baseline != NO_DATE)
        stays = is_outlier | (may_be_changing & is_recent & step.compared.ravel())
        moves = seen & ~stays
        self._earlier_baseline = np.where(moves, self._baseline, self._earlier_baseline)
        self._baseline[moves] = step.date

        self._earlier_baseline[changed] = NO_DATE
        self._baseline[changed] = np.where(seen[changed], step.date, NO_DATE)


def margin_of(comparisons: Comparisons) -> int:
    """Return the pixels around a tile that decide its objects and the neighbours of its gaps."""
    margin = 3 * max(segmenter.max_side for segmenter in comparisons.segmenters if segmenter)
    if any(comparisons.striped):
        margin += WIDEST_GAP
    return margin


def _across_gaps(step: Step, in_gap: np.ndarray) -> Step:
    """Let the pixels of narrow gaps follow the nearest pixel that was compared.

    Bridged in time alone, the stripes of Landsat 7 would stay dry in a lake that fills.
    """
    in_gap = in_gap & ~step.compared
    if not (in_gap.any() and step.compared.any()):
        return step
    from scipy import ndimage

    lengths, nearest = ndimage.distance_transform_edt(~step.compared, return_indices=True)
    gaps = np.flatnonzero(in_gap & (lengths <= NEIGHBOUR_REACH))
    neighbours = np.ravel_multi_index(nearest.reshape(2, -1)[:, gaps], in_gap.shape)
    for image in (step.compared, step.changed, step.strength):
        image.flat[gaps] = image.flat[neighbours]
    return step._replace(gaps=gaps, neighbours=neighbours)


def _widened(mask: np.ndarray) -> np.ndarray:
    """Add each pixel's four neighbours to a mask."""
    padded = np.pad(mask, 1)
    return mask | padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
