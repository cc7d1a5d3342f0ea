"""One version of a served model."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from evenslice.config import code
from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.spelling import spell
from evenslice.datasets.tables.notation import folded
from evenslice.errors import (
    EvensliceError,
    StaleModelWarning,
    describe_os_error,
    listing,
    suggestion,
)
from evenslice.evaluation.calibration import Calibration
from evenslice.evaluation.ensemble import aggregate, rule_named
from evenslice.learners import learner_named
from evenslice.learners.frozen import KnownFeatures, image_embedder
from evenslice.learners.interface import Setup
from evenslice.learners.text.embeddings import Embeddings, row_embedder
from evenslice.serving import model_format
from evenslice.serving.explaining import Leads
from evenslice.serving.rows import RowEncoder
from evenslice.store import files, paths


def load_version(folder: str | Path, trust_code: bool = False) -> "ServedModel":
    """The one that the folder holds now. Raises `EvensliceError`."""
    return _load(folder, ServedModel if trust_code else _without_code)


def load_in_working_folder(folder: str | Path, trust_code: bool = False) -> "ServedModel":
    """As `load_version`, but code that equals the working folder's own files is trusted unasked."""
    return _load(folder, ServedModel if trust_code else _with_local_code)


def _without_code(content: bytes, path: Path) -> "ServedModel":
    # Even unnamed, a carried file would run in place of a library of the same name.
    if carried := model_format.manifest_of(content, str(path)).own_code:
        raise code.UntrustedCode(*carried)
    with code.allowing_only([]):
        return ServedModel(content, path)


def _with_local_code(content: bytes, path: Path) -> "ServedModel":
    manifest = model_format.manifest_of(content, str(path))
    with files.reading(path):
        references = model_format.references_in(manifest, model_format.parts_of(content, str(path)))
    if not code.is_in_working_folder(references, manifest.own_code):
        return _without_code(content, path)
    with code.allowing_only(references):
        return ServedModel(content, path)


def _load(folder: str | Path, opener: Callable[[bytes, Path], "ServedModel"]) -> "ServedModel":
    path = Path(folder, model_format.MODEL_FILE)
    try:
        return opener(path.read_bytes(), path.absolute())
    except code.UntrustedCode as untrusted:
        raise EvensliceError(
            f"Loading {folder} would run its author's code ({listing(untrusted.args)}). If you "
            "trust them, pass trust_code=True, or --trust-code to `evenslice predict`."
        ) from None
    except (FileNotFoundError, NotADirectoryError):
        raise EvensliceError(
            f"{folder} holds no served model. `evenslice run serve` writes served/<name>."
        ) from None
    except files.DamagedFile:
        raise EvensliceError(
            f"{path} is damaged. Copy it again, or run `evenslice run serve`."
        ) from None


class ServedModel:
    """It takes a DataFrame, a dict or a list of dicts; or images, in any usual form."""

    classes_: np.ndarray
    # The columns that it reads. It ignores any others.
    feature_names_in_: np.ndarray
    # In a binary task, `predict` gives the rarer class when its probability is at least this.
    threshold_: float | None
    # A hash of the model's file.
    version: str

    def __init__(
        self, content: bytes, path: Path, known: Embeddings | KnownFeatures | None = None
    ) -> None:
        """This runs any code that the model carries, as unpickling may. `load` is the safe way.

        `known` is what its encoder or frozen backbone has given, and need not compute again.
        """
        self._content, self._path = content, path
        manifest = self._manifest = model_format.manifest_of(content, str(path))
        description = self._description = manifest.records
        self._settings = Dataset.model_construct(**manifest.notation)
        self.version, self.threshold_ = model_format.version_of(content), manifest.threshold
        self.classes_ = np.array(description["classes"], object)
        self.feature_names_in_ = np.array(sorted(description["types"]), object)
        self.n_features_in_ = len(self.feature_names_in_)
        self._calibration = Calibration(*map(np.array, manifest.calibration))
        self._encode: Callable[[Any], np.ndarray]
        if description["layout"]["kind"] == "table":
            self._encode = RowEncoder(self._settings, description, manifest.seen_values)
        else:
            # A model of a table runs without Pillow.
            from evenslice.datasets.images.unlabelled import square_of
            from evenslice.serving.pictures import encode_pictures

            self._encode = partial(encode_pictures, square=square_of(self._settings, description))
        self._open_parts(known)

    def _open_parts(self, known: Embeddings | KnownFeatures | None) -> None:
        manifest, parts = self._manifest, model_format.parts_of(self._content, str(self._path))
        self._extract: Callable[[np.ndarray], np.ndarray] | None = None
        if backbone := manifest.backbone:
            assert not isinstance(known, Embeddings)
            weights, shape = parts[model_format.BACKBONE], self._description["layout"]["shape"]
            setup = Setup.on_this_cpu(vars(backbone.setup))
            self._extract = image_embedder(backbone.name, weights, shape, setup, known)
        if encoder := model_format.encoder_in(parts):
            assert not isinstance(known, KnownFeatures)
            layout, threads = self._description["layout"], manifest.setup.threads
            self._extract = row_embedder(encoder, str(self._path), layout, threads, known)
        learner, setup = learner_named(manifest.learner), Setup.on_this_cpu(vars(manifest.setup))
        with code.unpacked(manifest.own_code):
            shards = sorted(name for name in parts if name.startswith(model_format.SHARD))
            self._shards = [learner.open(parts[name], setup) for name in shards]
            self._rule = rule_named(manifest.aggregation)

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Calibrated probabilities, as (records, classes) in the order of `classes_`."""
        return self._calibration.apply(self._scores(self._encode(rows)))

    def predict(self, rows: Any) -> np.ndarray:
        """Each record's class, as text. It need not be the likeliest: see `threshold_`."""
        return self.classes_[self._outcomes(self._encode(rows))[0]]

    def score(self, rows: Any, labels: Any, sample_weight: Any = None) -> float:
        """The accuracy. The labels 1, 1.0 and "1" are the same, and so are "Yes" and "yes"."""
        predicted, given = (
            np.array([folded(spell(label)) for label in some], object)
            for some in (self.predict(rows), np.asarray(labels, object))
        )
        return float(np.average(predicted == given, weights=sample_weight))

    def explain(self, rows: Any, label: Any = None) -> pd.DataFrame:
        """For trees: what each feature adds to a class's lead, a row a record, a column a feature.

        The class is `label`; by default the rarer of two, or else each record's predicted one. Its
        lead is its logit minus the mean of the other classes' logits, which with two classes is
        its log-odds. A row's sum plus `attrs["baselines"][class]` is that lead before calibration,
        averaged over the shards that were trained on the class and on another.
        """
        leads, inputs = self._leads, self._encode(rows)
        chosen = self._manifest.positive if label is None else self._number_of(label)
        classes = self._scores(inputs).argmax(1) if chosen is None else np.full(len(inputs), chosen)
        explained = pd.DataFrame(
            leads.contributions(self._features(inputs), classes, self.n_features_in_),
            index=rows.index if isinstance(rows, pd.DataFrame) else None,
            columns=cast(RowEncoder, self._encode).columns,
        )[list(self.feature_names_in_)]
        explained.attrs["baselines"] = dict(
            zip(self.classes_, leads.baselines.tolist(), strict=True)
        )
        return explained

    def reads_inputs_as(self, other: "ServedModel") -> bool:
        return {**self._description, "classes": []} == {**other._description, "classes": []}

    def fit(self, *_: Any) -> NoReturn:
        """scikit-learn's tools take only an object that has this method."""
        raise EvensliceError("A served model cannot be fitted. `evenslice run serve` trains it.")

    def current(self) -> "ServedModel":
        """Itself: it keeps its version."""
        return self

    @property
    def folder(self) -> Path:
        return self._path.parent

    def is_superseded(self, folder: str | Path | None = None) -> bool | None:
        """Whether its folder, or this other one, now holds another version or none.

        None, with a warning, if that does not show whether it is still the one in service.
        """
        path = Path(folder, model_format.MODEL_FILE) if folder else self._path
        try:
            if path.read_bytes() != self._content:
                return True
            if folder or _is_where_it_was_published(self.folder):
                return False
            why = (
                f"{self.folder} lies in no working folder, so it may be a copy that no deletion "
                "reaches. Give is_superseded the folder that `evenslice run` writes."
            )
        except FileNotFoundError:
            return True
        except OSError as error:
            why = describe_os_error(error)
        message = f"It is not known whether version {self.version} is still in service. {why}"
        warnings.warn(message, StaleModelWarning, stacklevel=2)
        return None

    @cached_property
    def _leads(self) -> Leads:
        manifest, parts = self._manifest, model_format.parts_of(self._content, str(self._path))
        learner, setup = learner_named(manifest.learner), Setup.on_this_cpu(vars(manifest.setup))
        names = sorted(name for name in parts if name.startswith(model_format.SHARD))
        if not all(shards := [learner.explainer(parts[name], setup) for name in names]):
            raise EvensliceError(
                f"explain needs trees, and {self._path.parent} holds a {manifest.learner} model. "
                "Serve an arm with model: trees."
            )
        return Leads(list(filter(None, shards)), len(self.classes_))

    def _number_of(self, label: Any) -> int:
        known = [folded(spell(name)) for name in self.classes_]
        if (wanted := folded(spell(label))) not in known:
            hint = suggestion(str(label), self.classes_)
            raise EvensliceError(f'label: the model has no class "{label}". {hint}')
        return known.index(wanted)

    def _scores(self, inputs: np.ndarray) -> np.ndarray:
        if not len(inputs):
            return np.empty((0, len(self.classes_)))
        scores = aggregate(self._logits(inputs), self._rule)
        if np.isnan(scores).any():
            raise EvensliceError(
                "the model's scores for these records are not finite, so it has no predictions. "
                "Check them for extreme values, or lower the arm's learning rate."
            )
        return scores

    def _logits(self, inputs: np.ndarray) -> np.ndarray:
        features = self._features(inputs)
        return np.array([shard(features) for shard in self._shards])

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        return self._extract(inputs) if self._extract else inputs

    def _outcomes(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From encoded inputs: the numbers of the predicted classes, and the probabilities."""
        scores = self._scores(inputs)
        probabilities = self._calibration.apply(scores)
        return decide(
            scores, probabilities, self._manifest.positive, self.threshold_
        ), probabilities

    def __reduce__(self) -> tuple[type, tuple[bytes, Path]]:
        return ServedModel, (self._content, self._path)

    def __repr__(self) -> str:
        return f"<evenslice model {self.version} from {self._path.parent}>"

    def __sklearn_tags__(self) -> Any:
        """So that scikit-learn's scorers and displays take it for a classifier."""
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())


def _is_where_it_was_published(folder: Path) -> bool:
    places = (folder.parent, folder.resolve().parent)
    return any(one.name == paths.SERVED and paths.is_project(one.parent) for one in places)


def decide(
    scores: np.ndarray, probabilities: np.ndarray, positive: int | None, threshold: float | None
) -> np.ndarray:
    """With over two classes, use the uncalibrated scores: calibration would undo rebalancing."""
    if positive is None or threshold is None:
        return scores.argmax(1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
