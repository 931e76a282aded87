"""`train`: scenes and labels to a model and its held-out score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from landcover.assessment.areas import ClassAreas
from landcover.config import Config
from landcover.core.names import listed
from landcover.core.reflectance import count_negative, negative_warnings
from landcover.core.scene import Scene
from landcover.core.summary import Detail, Result, Table
from landcover.io.labels.reading import Labels
from landcover.io.labels.sample_points import has_design
from landcover.io.model_file import model_files, save_model
from landcover.io.outputs import check_outputs
from landcover.model import NOT_MEASURED, Model
from landcover.report.areas import area_table
from landcover.report.formats import percent
from landcover.report.weak_classes import WeakClass, find_weak, weak_warning
from landcover.training import train as method

_DOUBTS_SHOWN = 3
_SCOPE = "It describes the whole map only if the labels lie at random or cover it."
_HAND_PICKED_SCOPE = (
    "Hand-picked places are no random sample, so the whole map's accuracy can be far from this."
)
_WITHOUT_SUGGESTED = "The score leaves out the suggested points, which are mostly hard ones."
_SCORE_KEYS = ("kappa", "kappa_interval", "overall_accuracy", "kappa_all_features")


@dataclass(frozen=True, eq=False, repr=False)
class Training(method.Trained, Result):
    """The `model`, its held-out `score`, and the labels that it `doubts`."""

    @property
    def score_method(self) -> str:
        """How the folds were formed, or why there is no score."""
        if not self.config.score.enabled:
            return "There is no held-out score, since score.enabled is false."
        if self.score is None and self.labels.answers:
            return f"There is no held-out score. {_WITHOUT_SUGGESTED}"
        if self.score is None:
            return (
                "There is no held-out score: there are too few labelled places to hold any out. "
                "Label at least two of each class; "
                f"what counts as one here is a {self.held_out_by}."
            )
        folds = (
            f"Held out by {self.held_out_by}, {self.score.groups:,} in all, "
            f"in {self.score.folds} folds"
        )
        scope = _HAND_PICKED_SCOPE if self.model.hand_picked else _SCOPE
        if self.labels.answers:
            scope += f" {_WITHOUT_SUGGESTED}"
        how = "repeats the training"
        if self.score.on_all_features is None:
            how = (
                "is fitted again on the features that it chose for the earlier model, "
                "without its own places"
            )
        return f"{folds}; each {how}. {scope}"

    @property
    def weak_classes(self) -> list[WeakClass]:
        """The classes that score badly or could not be scored, the worst first."""
        if self.score is None:
            return []
        return find_weak(
            self.model.legend.names,
            self.score.confusion,
            self.score.unscored,
            self.places,
            self.samples,
        )

    def describe_score(self) -> str:
        """Give the held-out kappa with its interval, in one line."""
        if self.score is None:
            return f"{self.model.score_name}: none"
        confusion = self.score.confusion
        low, high = self.score.interval
        accuracy_name = "labels matched" if self.model.hand_picked else "overall accuracy"
        return (
            f"{self.model.score_name}: {confusion.kappa:.3f} "
            f"(95% interval {low:.3f} to {high:.3f}); "
            f"{accuracy_name} {confusion.overall_accuracy:.1%}"
        )

    def _figures(self) -> dict[str, Any]:
        legend = self.model.legend
        classes = zip(legend.classes, self.places.tolist(), self.samples.tolist(), strict=True)
        return {
            "objects": self.objects,
            "selected_features": list(self.model.feature_names),
            "evaluations": self.fit.search.evaluations if self.fit.search else 0,
            **{key: self.model.record[key] for key in _SCORE_KEYS},
            "hand_picked": self.model.hand_picked,
            "score_text": self.describe_score(),
            "score_method": self.score_method,
            "scene_kappas": self.scene_kappas,
            "classes": [
                land._asdict() | {"places": places, "samples": samples}
                for land, places, samples in classes
            ],
            "balancing": self.config.balancing.method,
            "doubtful": [doubt._asdict() for doubt in self.doubts],
            "timings": self.timings,
        }

    def _summary(
        self, areas: ClassAreas | None = None, has_estimate: bool = False
    ) -> Iterator[str | Table]:
        """Yield the summary, with the `areas` of the model's map if one was made.

        `has_estimate` is whether that map's accuracy is estimated from suggested points.
        """
        score = self.score
        if self.model.hand_picked and not has_estimate:
            yield NOT_MEASURED
        yield self._class_table(areas)
        yield self.describe_score() if score else self.score_method
        if score and not self.model.hand_picked:
            yield _SCOPE
        if score and self.labels.answers:
            yield _WITHOUT_SUGGESTED
        if score and len(self.scene_kappas) > 1:
            kappas = [
                (name, "-" if kappa is None else f"{kappa:.3f}")
                for name, kappa in self.scene_kappas.items()
            ]
            yield Table(["Scene", "Kappa"], kappas)
        if self.doubts:
            yield f"Labels to check (the model most disagrees with {len(self.doubts):,}):"
        for doubt in self.doubts[:_DOUBTS_SHOWN]:
            yield f"  feature {doubt.feature}, labelled {doubt.labelled}, looks like {doubt.mapped}"

    def _class_table(self, areas: ClassAreas | None) -> Table:
        legend = self.model.legend
        columns: dict[str, list[Any]] = {
            "Class": [*legend.names],
            "Code": [*legend.codes],
            "Places": [*self.places],
        }
        if self.score:
            columns["Producer's"] = list(map(percent, self.score.confusion.producers))
            columns["User's"] = list(map(percent, self.score.confusion.users))
        header = list(columns)
        rows = list(zip(*columns.values(), strict=True))
        if areas is not None:
            mapped = area_table(legend, areas)
            # The area table has one more row, for the total.
            total_name = mapped.rows[-1][0]
            blanks = [""] * (len(header) - 1)
            rows.append((total_name, *blanks))
            header += mapped.header[1:]
            rows = [(*row, *area[1:]) for row, area in zip(rows, mapped.rows, strict=True)]
        return Table(header, rows, legend.colours)


def train(
    scenes: Sequence[Scene],
    labels: Labels,
    output: Path | None,
    config: Config,
    *,
    estimator: Any = None,
    like: Model | None = None,
    overwrite: bool = False,
    takes_dates: bool = True,
) -> Training:
    """Train and score a model, and save it with its side file if there is an `output`.

    `estimator` and `like` are those of `training.train.train`. `takes_dates` is whether the
    calling command can be given further dates, which the warning on weak classes then suggests.
    """
    inputs = [*labels.files, *(path for scene in scenes for path in scene.files)]
    check_outputs(model_files(output), inputs, overwrite)
    trained = method.train(scenes, labels, config, estimator, like)
    if output:
        save_model(trained.model, output)
    training = Training(**vars(trained), written={"model": output} if output else {})
    # A warning that is only a detail, as on balancing, becomes a note.
    details = [warning for warning in trained.warnings if isinstance(warning, Detail)]
    warnings = [warning for warning in trained.warnings if warning not in details]
    return replace(
        training,
        notes=trained.notes + details,
        warnings=[
            *warnings,
            *_sample_warnings(labels),
            *_reflectance_warnings(trained.model),
            *_class_warnings(training, takes_dates),
        ],
    )


def _reflectance_warnings(model: Model) -> list[str]:
    name = "The scene" if len(model.domain.scenes) == 1 else "A training scene"
    for scene in model.domain.scenes:
        values = scene.sample.values
        negative = count_negative(model.signature.bands, values.T)
        if warnings := negative_warnings(name, negative, len(values)):
            return warnings
    return []


def _sample_warnings(labels: Labels) -> Iterator[str]:
    for layer in labels.layers:
        if has_design(layer.source.fields):
            yield (
                f"{layer.source.name} is a validation sample. Since the model was trained on it, "
                "it can no longer measure the map. Draw a new sample to assess this model's maps."
            )


def _class_warnings(training: Training, takes_dates: bool) -> Iterator[str]:
    names = training.model.legend.names
    lost = [name for name, count in zip(names, training.samples, strict=True) if not count]
    if lost:
        yield (
            f"No sample is left of {listed(lost)}, which the map will lack. "
            "Label it on valid pixels."
        )
    weak = training.weak_classes
    if weak:
        yield weak_warning(weak, takes_dates)
