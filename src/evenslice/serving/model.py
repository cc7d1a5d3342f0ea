"""Loads one version of a served model, and predicts with it."""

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
from evenslice.learners import learner_named
from evenslice.learners.frozen import KnownFeatures, image_embedder
from evenslice.learners.interface import Setup
from evenslice.learners.text.embeddings import Embeddings, row_embedder
from evenslice.serving import model_format
from evenslice.serving.ensemble import Embedder, Ensemble
from evenslice.serving.explaining import Leads
from evenslice.serving.rows import RowEncoder
from evenslice.store import files, paths


def load_version(folder: str | Path, trust_code: bool = False) -> "ServedModel":
    """Loads the version that the folder holds now. Raises `EvensliceError`."""
    return _load(folder, ServedModel if trust_code else _without_code)


def load_in_working_folder(folder: str | Path, trust_code: bool = False) -> "ServedModel":
    """Like `load_version`, but it also trusts code that equals the working folder's own files."""
    return _load(folder, ServedModel if trust_code else _with_local_code)


def _without_code(content: bytes, path: Path) -> "ServedModel":
    # A carried file is refused even if no setting names it, since it could shadow a library.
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
    """One version of a model. Its methods take a DataFrame, a dict, a list of dicts, or images."""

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

        `known` holds outputs of its encoder or frozen backbone that need not be computed again.
        """
        self._content, self._path = content, path
        manifest = self.manifest = model_format.manifest_of(content, str(path))
        description = manifest.records
        settings = Dataset.model_construct(**manifest.notation)
        self.version, self.threshold_ = model_format.version_of(content), manifest.threshold
        self.classes_ = np.array(description["classes"], object)
        self.feature_names_in_ = np.array(sorted(description["types"]), object)
        self.n_features_in_ = len(self.feature_names_in_)
        self._calibration = Calibration(*map(np.array, manifest.calibration))
        self._encode: Callable[[Any], np.ndarray]
        if description["layout"]["kind"] == "table":
            self._encode = RowEncoder(settings, description, manifest.seen_values)
        else:
            # A model of a table runs without Pillow.
            from evenslice.datasets.images.unlabelled import square_of
            from evenslice.serving.pictures import encode_pictures

            self._encode = partial(encode_pictures, square=square_of(settings, description))
        self._open_parts(known)

    def _open_parts(self, known: Embeddings | KnownFeatures | None) -> None:
        manifest, parts = self.manifest, model_format.parts_of(self._content, str(self._path))
        embedder: Embedder | None = None
        if backbone := manifest.backbone:
            assert not isinstance(known, Embeddings)
            weights, shape = parts[model_format.BACKBONE], manifest.records["layout"]["shape"]
            setup = Setup.on_this_cpu(vars(backbone.setup))
            embedder = image_embedder(backbone.name, weights, shape, setup, known)
        if encoder := model_format.encoder_in(parts):
            assert not isinstance(known, KnownFeatures)
            layout, threads = manifest.records["layout"], manifest.setup.threads
            embedder = row_embedder(encoder, str(self._path), layout, threads, known)
        shards, setup = model_format.shards_in(parts), Setup.on_this_cpu(vars(manifest.setup))
        with code.unpacked(manifest.own_code):
            self._ensemble = Ensemble(
                manifest.learner, shards, setup, manifest.aggregation, embedder
            )

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Calibrated probabilities, as (records, classes) in the order of `classes_`."""
        return self._calibration.apply(self._scores(self._encode(rows)))

    def predict(self, rows: Any) -> np.ndarray:
        """Each record's class, as text. It need not be the likeliest: see `threshold_`."""
        return self.classes_[self.predict_encoded(self._encode(rows))[0]]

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
        chosen = self.manifest.positive if label is None else self._number_of(label)
        classes = self._scores(inputs).argmax(1) if chosen is None else np.full(len(inputs), chosen)
        explained = pd.DataFrame(
            leads.contributions(self._ensemble.features(inputs), classes, self.n_features_in_),
            index=rows.index if isinstance(rows, pd.DataFrame) else None,
            columns=cast(RowEncoder, self._encode).columns,
        )[list(self.feature_names_in_)]
        explained.attrs["baselines"] = dict(
            zip(self.classes_, leads.baselines.tolist(), strict=True)
        )
        return explained

    def reads_inputs_as(self, other: "ServedModel") -> bool:
        """Whether both encode a record in the same way, whatever their classes."""
        return {**self.manifest.records, "classes": []} == {**other.manifest.records, "classes": []}

    def fit(self, *_: Any) -> NoReturn:
        """scikit-learn's tools take only an object that has this method."""
        raise EvensliceError("A served model cannot be fitted. `evenslice run serve` trains it.")

    def current(self) -> "ServedModel":
        """Returns this model, since it keeps its version. A following model has the same method."""
        return self

    @property
    def folder(self) -> Path:
        return self._path.parent

    def is_superseded(self, folder: str | Path | None = None) -> bool | None:
        """Whether its folder, or this other one, now holds another version or none.

        It returns None, with a warning, if the folder cannot be read or may be only a copy.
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
        manifest, parts = self.manifest, model_format.parts_of(self._content, str(self._path))
        learner, setup = learner_named(manifest.learner), Setup.on_this_cpu(vars(manifest.setup))
        checkpoints = model_format.shards_in(parts)
        if not all(shards := [learner.explainer(content, setup) for content in checkpoints]):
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
        return self._ensemble.scores(inputs)

    def predict_encoded(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predicted classes' numbers and the probabilities, for records that are encoded."""
        scores = self._scores(inputs)
        probabilities = self._calibration.apply(scores)
        predicted = decide(scores, probabilities, self.manifest.positive, self.threshold_)
        return predicted, probabilities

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
