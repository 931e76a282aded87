"""`train`: scenes and labels to a model and its held-out score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landcover.config import Config
from landcover.core.names import listed
from landcover.core.scene import Scene
from landcover.core.summary import Result, Table
from landcover.io.labels.reading import Labels
from landcover.io.model_file import save_model
from landcover.io.outputs import check_outputs
from landcover.model import NOT_MEASURED, Model
from landcover.report.formats import percent
from landcover.training import train as method

_DOUBTS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Training(method.Trained, Result):
    """The `model`, its held-out `score`, and the labels that it `doubts`."""

    @property
    def score_method(self) -> str:
        """How the folds were formed, or why there is no score."""
        if not self.config.score.enabled:
            return "There is no held-out score, since score.enabled is false."
        if self.score is None:
            return (
                "There is no held-out score: there are too few labelled places to hold any out. "
                f"Label at least two of each class; what counts as one here is a {self.held_out_by}."
            )
        folds = f"Held out by {self.held_out_by}, {self.score.groups:,} in all, in {self.score.folds} folds"
        scope = (
            "Hand-picked places show pure interiors, so the whole map is less accurate than this."
            if self.model.hand_picked
            else "It describes the whole map only if the labels lie at random or cover it."
        )
        how = "repeats the training"
        if self.score.on_all_features is None:
            how = "is fitted again on the features that it chose for the earlier model, without its own places"
        return f"{folds}; each {how}. {scope}"

    def describe_score(self) -> str:
        if self.score is None:
            return f"{self.model.score_name}: none"
        confusion, (low, high) = self.score.confusion, self.score.interval
        right = "labels matched" if self.model.hand_picked else "overall accuracy"
        return (
            f"{self.model.score_name}: {confusion.kappa:.3f} (95% interval {low:.3f} to {high:.3f}); "
            f"{right} {confusion.overall_accuracy:.1%}"
        )

    def _figures(self) -> dict[str, Any]:
        record, legend = self.model.record, self.model.legend
        classes = zip(legend.classes, self.places.tolist(), self.samples.tolist(), strict=True)
        return {
            "objects": self.objects,
            "selected_features": list(self.model.feature_names),
            "evaluations": self.fit.search.evaluations if self.fit.search else 0,
            **{key: record[key] for key in ("kappa", "kappa_interval", "overall_accuracy", "kappa_all_features")},
            "hand_picked": self.model.hand_picked,
            "score_text": self.describe_score(),
            "score_method": self.score_method,
            "scene_kappas": self.scene_kappas,
            "classes": [land._asdict() | {"places": places, "samples": samples} for land, places, samples in classes],
            "balancing": self.config.balancing.method,
            "doubtful": [doubt._asdict() for doubt in self.doubts],
            "timings": self.timings,
        }

    def _summary(self) -> Iterator[str | Table]:
        legend, chosen, score, search = self.model.legend, self.model.feature_names, self.score, self.fit.search
        if self.model.hand_picked:
            yield NOT_MEASURED
        columns = {
            "Class": legend.names,
            "Code": legend.codes,
            "Places": self.places,
            "Objects": self.samples,
            "Balanced": self.fit.after,
        }
        if score:
            columns["Producer's"] = list(map(percent, score.confusion.producers))
            columns["User's"] = list(map(percent, score.confusion.users))
        yield Table(list(columns), list(zip(*columns.values(), strict=True)), [land.colour for land in legend.classes])
        searched = f", after {search.evaluations:,} evaluations" if search else ""
        yield f"Features: {len(chosen)} of {len(self.candidates)}{searched}"
        yield f"  {', '.join(chosen)}"
        if score:
            yield self.describe_score()
        yield f"  {self.score_method}" if score else self.score_method
        if score and len(self.scene_kappas) > 1:
            kappas = [(name, "-" if kappa is None else f"{kappa:.3f}") for name, kappa in self.scene_kappas.items()]
            yield Table(["Scene", "Kappa"], kappas)
        if self.doubts:
            yield f"Labels to check (the model most disagrees with {len(self.doubts):,}):"
        for doubt in self.doubts[:_DOUBTS_SHOWN]:
            yield f"  feature {doubt.feature}, labelled {doubt.labelled}, looks like {doubt.mapped}"


def train(
    scenes: Sequence[Scene],
    labels: Labels,
    output: Path | None,
    config: Config,
    *,
    estimator: Any = None,
    like: Model | None = None,
    overwrite: bool = False,
) -> Training:
    """Train and score a model, and save it if there is an `output`."""
    check_outputs([output], [*labels.files, *(path for scene in scenes for path in scene.files)], overwrite)
    trained = method.train(scenes, labels, config, estimator, like)
    trained.warnings.extend(_class_warnings(trained))
    if output:
        save_model(trained.model, output)
    return Training(**vars(trained), written={"model": output} if output else {})


def _class_warnings(trained: method.Trained) -> Iterator[str]:
    names = trained.model.legend.names
    if lost := [name for name, count in zip(names, trained.samples, strict=True) if not count]:
        yield f"No sample is left of {listed(lost)}, which the map will lack. Label it on valid pixels."
    if trained.score and trained.score.unscored:
        lone = listed([names[index] for index in trained.score.unscored])
        yield f"The score leaves out {lone}: a class needs two labelled places for one to be held out."
