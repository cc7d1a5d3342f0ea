"""The build context: the settings, hardware and library versions that cache keys depend on.

The main process finds them out once. They are stored with each plan, so that the plan can be made
again from the disk alone.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Self

from evenslice.config.arm import Model
from evenslice.config.build_targets import BuildTarget, ServedName, build_target_stored_as
from evenslice.config.code import is_reference, reference_digest
from evenslice.config.dataset import Dataset
from evenslice.config.loading import validate
from evenslice.config.methods import Methods
from evenslice.config.settings import Settings
from evenslice.config.study import Study
from evenslice.datasets.images.backbones import backbone_weights
from evenslice.datasets.tables.schema import Schema
from evenslice.errors import EvensliceError
from evenslice.learners import hardware, is_portable, learner_named
from evenslice.learners.interface import Layout, Setup
from evenslice.learners.text.encoder_files import FoundEncoder, find_encoder
from evenslice.learners.text.rows import embedded
from evenslice.plan.specs import StoredContext, Versions
from evenslice.sharding.synthesis import listed_ids
from evenslice.store import numerics
from evenslice.store.keys import file_digest, key_of

READING_LIBRARIES = ["numpy", "pandas", "pillow", "pyarrow", "python-calamine"]
LIBRARIES = ["evenslice", "torch", "timm", "scipy", "aif360", "snakemake", "lightgbm", "pydantic"]
LIBRARIES += ["safetensors", "threadpoolctl", *READING_LIBRARIES]
# These settings decide which exports and requests reach a dataset. They change no stored row.
_NOT_IN_READER_KEY = {"deletions", "distinct_ids", "max_vanished", "people", "requests", "version"}


def weights_name(model: Model) -> str:
    return str(model.weights or model.pretrained)


def _list_digest(file: str) -> str:
    """Hash the ids in a rehearsal's file, or return "" if the file cannot be used.

    Raising here would hold up every erasure. Instead, only that study's plan fails later.
    """
    try:
        return key_of(sorted(listed_ids(file)))
    except EvensliceError:
        return ""


@dataclass
class BuildContext:
    settings: Settings
    # The studies and served models to plan.
    build_targets: list[BuildTarget]
    # The schema of each table that has been read.
    schemas: dict[str, Schema]
    # By `weights_name`: the path and hash of a backbone's weights.
    weights: dict[str, dict[str, str]]
    # By `module:name`: the hash of the user's own code.
    code: dict[str, str]
    numerics: dict[str, int]
    versions: dict[str, str]
    device: str
    has_bf16: bool
    # By the name that the config gives a sentence encoder.
    encoders: dict[str, FoundEncoder] = field(default_factory=dict)
    # By dataset: the `reader_key` of records that an older release or library has read. A deletion
    # is carried out on those, so that it need not wait for the source to be read again.
    older_reader_keys: dict[str, str] = field(default_factory=dict)
    # By the file that lists a rehearsal's requests: the hash of its ids.
    lists: dict[str, str] = field(default_factory=dict)

    @classmethod
    def take(
        cls, settings: Settings, build_targets: Collection[BuildTarget], schemas: dict[str, Schema]
    ) -> Self:
        """Find out the present libraries, hardware, pretrained weights and user's code."""
        code: dict[str, str] = {}
        weights: dict[str, dict[str, str]] = {}
        encoders: dict[str, FoundEncoder] = {}
        lists: dict[str, str] = {}
        for study in map(settings.study_of, build_targets):
            if study.rehearsal and (file := study.rehearsal.file):
                lists[file] = _list_digest(file)
            dataset = settings.datasets[study.dataset]
            for arm in study.arms.values():
                model = study.model_of(arm, dataset)
                methods: Methods = study.candidates_of(arm, dataset)[0].methods
                named = [model.name, arm.placement, arm.aggregation, arm.unlearning_method[0]]
                for name in filter(None, [*named, *methods]):
                    if is_reference(name) and name not in code:
                        code[name] = reference_digest(name)
                if model.pretrained and weights_name(model) not in weights:
                    path = backbone_weights(model.pretrained, model.weights)
                    weights[weights_name(model)] = {"path": str(path), "sha256": file_digest(path)}
                if model.encoder and model.encoder not in encoders:
                    encoders[model.encoder] = find_encoder(model.encoder)
        device = hardware.choose_device(settings.compute.device)
        return cls(
            settings=settings,
            build_targets=list(build_targets),
            schemas=schemas,
            weights=weights,
            code=code,
            numerics={name: value for name, value in vars(numerics).items() if name.isupper()},
            versions={library: version(library) for library in LIBRARIES},
            device=device,
            has_bf16=hardware.has_bf16(device),
            encoders=encoders,
            lists=lists,
        )

    def to_dict(self) -> StoredContext:
        return StoredContext(
            settings=self.settings.given(),
            names=[build_target.stored for build_target in self.build_targets],
            schemas={
                name: self.schemas[name].model_dump(mode="json") for name in sorted(self.schemas)
            },
            weights=self.weights,
            code=self.code,
            numerics=self.numerics,
            versions=self.versions,
            device=self.device,
            has_bf16=self.has_bf16,
            encoders=self.encoders,
            older_bases=self.older_reader_keys,
            lists=self.lists,
        )

    @classmethod
    def from_dict(cls, stored: StoredContext) -> Self:
        return cls(
            settings=validate(stored["settings"]),
            build_targets=list(map(build_target_stored_as, stored["names"])),
            schemas={name: Schema.model_validate(one) for name, one in stored["schemas"].items()},
            weights=stored["weights"],
            code=stored["code"],
            numerics=stored["numerics"],
            versions=stored["versions"],
            device=stored["device"],
            has_bf16=stored["has_bf16"],
            encoders=stored.get("encoders", {}),
            older_reader_keys=stored.get("older_bases", {}),
            lists=stored.get("lists", {}),
        )

    def confirm_list(self, file: str) -> None:
        """Refuse a rehearsal's file of ids if it has changed since the context was taken."""
        if _list_digest(file) != self.lists.get(file):
            raise EvensliceError(f"rehearsal.requests: {file} has changed. Run again.")

    def only(self, build_targets: Collection[BuildTarget]) -> Self:
        return replace(
            self, build_targets=[one for one in self.build_targets if one in build_targets]
        )

    def taken_again(self) -> Self:
        """Return the same settings, with today's libraries, hardware and code."""
        return self.take(self.settings, self.build_targets, self.schemas)

    @cached_property
    def studies(self) -> dict[BuildTarget, Study]:
        """What is trained for each build target. A study comes before its `<name>-rehearsed`."""
        wanted = set(self.build_targets)
        return {
            one: self.settings.study_of(one) for one in self.settings.build_targets if one in wanted
        }

    @property
    def served(self) -> list[ServedName]:
        return [one for one in self.build_targets if isinstance(one, ServedName)]

    @property
    def datasets(self) -> dict[str, Dataset]:
        return {one.dataset: self.settings.datasets[one.dataset] for one in self.studies.values()}

    def reader_key(self, dataset: str) -> str:
        """Hash the settings and versions that decide how a source row is stored.

        Stored records can be reused only under the same reader key.
        """
        if dataset in self.older_reader_keys:
            return self.older_reader_keys[dataset]
        settings, schema = self.settings, self.schemas.get(dataset)
        return key_of(
            settings.datasets[dataset].model_dump(mode="json", exclude=_NOT_IN_READER_KEY),
            schema and schema.model_dump(mode="json"),
            settings.seed,
            settings.columns_read_by_studies(dataset),
            [self.numerics[stage] for stage in ("RECORDS", "PIXELS")],
            [self.versions[library] for library in READING_LIBRARIES],
        )

    def torch_setup(self, convolutional: bool) -> Setup:
        compute = self.settings.compute
        automatic = "bf16" if convolutional and self.has_bf16 else "fp32"
        return Setup(
            device=self.device,
            precision=automatic if compute.precision == "auto" else compute.precision,
            threads=compute.threads,
            cuda_graphs=compute.cuda_graphs and self.device == "cuda",
        )

    def layout_for(self, model: Model, stored: Layout) -> Layout:
        """Return the layout of the inputs that the model's learner gets.

        A sentence encoder replaces each text by a vector. A frozen backbone changes the width too,
        but that is known only once it runs.
        """
        if not model.encoder:
            return stored
        if not stored.texts:
            raise EvensliceError(
                "model.encoder: the table has no column of text to encode. Name one in the "
                "dataset, as in types: {note: text}."
            )
        return embedded(stored, self.encoders[model.encoder]["width"])

    def setup_of(self, model: Model) -> Setup:
        if is_portable(model):  # its key holds nothing of the machine
            return Setup()
        if learner_named(model.learner).heavy_import == "torch":
            return self.torch_setup(model.is_convolutional)
        return Setup(threads=self.settings.compute.threads)

    def versions_of(self, model: Model) -> Versions:
        """List everything outside the recipe that the model's bytes depend on."""
        learner = learner_named(model.learner)
        found: Versions = {name: self.versions[name] for name in learner.libraries}
        found["code"] = [self.numerics[learner.numerics], self.code.get(str(model.name))]
        if self.setup_of(model).cuda_graphs:
            found["graph_capture"] = self.numerics.get("CUDA_GRAPHS", 0)
        return found | (self.backbone_versions(model) if model.pretrained or model.encoder else {})

    def backbone_versions(self, model: Model) -> Versions:
        if model.encoder:
            encoder = self.encoders[model.encoder]
            made_with = [encoder["sha256"], self.device, self.numerics["EMBEDDINGS"]]
            return {**encoder["libraries"], "encoder": made_with}
        found: Versions = {name: self.versions[name] for name in ("timm", "torch")}
        found["weights"] = self.weights[weights_name(model)]["sha256"]
        if model.frozen:
            found["features"] = asdict(self.torch_setup(convolutional=True))
            found["backbone"] = [model.pretrained, self.numerics["NEURAL"]]
        return found
