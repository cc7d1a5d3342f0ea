"""The hardware, library versions and source fingerprints that cache keys depend on.

The main process finds them out once, and stores them for its jobs.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, Self

from evenslice.config.arm import Model
from evenslice.config.loading import validate
from evenslice.config.methods import Methods
from evenslice.config.settings import Settings
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.images.backbones import backbone_weights
from evenslice.learners import hardware, learner_named
from evenslice.learners.interface import Setup
from evenslice.store import numerics
from evenslice.store.code import is_reference, reference_digest
from evenslice.store.keys import file_digest, key_of

LIBRARIES = ["evenslice", "torch", "timm", "numpy", "scipy", "pandas", "aif360", "snakemake"]
LIBRARIES += [
    "pyarrow",
    "pillow",
    "python-calamine",
    "lightgbm",
    "pydantic",
    "safetensors",
    "threadpoolctl",
]


def list_digest(ids: Collection[str]) -> str:
    return key_of(sorted(ids))


def weights_name(model: Model) -> str:
    return str(model.weights or model.pretrained)


@dataclass
class Survey:
    settings: Settings
    # By dataset: hashes of its source files and of its deletion list.
    sources: dict[str, str]
    deletions: dict[str, str]
    # By `weights_name`: the path and hash of a backbone's weights.
    weights: dict[str, dict[str, str]]
    # By `module:name`: the hash of the user's own code.
    code: dict[str, str]
    numerics: dict[str, int]
    versions: dict[str, str]
    device: str
    has_bf16: bool
    # Whether this run builds the served models alone, and leaves the studies for a later one.
    only_served: bool = False

    @classmethod
    def take(
        cls,
        settings: Settings,
        lists: Mapping[str, Collection[str]],
        download: bool = True,
        only_served: bool = False,
    ) -> Self:
        code: dict[str, str] = {}
        weights: dict[str, dict[str, str]] = {}
        studies = settings.planned_studies(only_served).values()
        used = {study.dataset: settings.datasets[study.dataset] for study in studies}
        for study in studies:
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
        device = hardware.choose_device(settings.compute.device)
        return cls(
            settings=settings,
            sources={name: fingerprint(d, download) for name, d in used.items()},
            deletions={name: list_digest(ids) for name, ids in lists.items()},
            weights=weights,
            code=code,
            numerics={name: value for name, value in vars(numerics).items() if name.isupper()},
            versions={library: version(library) for library in LIBRARIES},
            device=device,
            has_bf16=hardware.has_bf16(device),
            only_served=only_served,
        )

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"settings": self.settings.given()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        values = {name: value for name, value in stored.items() if name != "format_version"}
        values["settings"] = validate(values["settings"])
        return cls(**values)

    def torch_setup(self, convolutional: bool) -> Setup:
        compute = self.settings.compute
        automatic = "bf16" if convolutional and self.has_bf16 else "fp32"
        return Setup(
            device=self.device,
            precision=automatic if compute.precision == "auto" else compute.precision,
            threads=compute.threads,
            cuda_graphs=compute.cuda_graphs and self.device == "cuda",
        )

    def setup_of(self, model: Model) -> Setup:
        if learner_named(model.learner).heavy_import == "torch":
            return self.torch_setup(model.is_convolutional)
        return Setup(threads=self.settings.compute.threads)

    def versions_of(self, model: Model) -> dict[str, Any]:
        """All outside the recipe that a model's bits depend on."""
        learner = learner_named(model.learner)
        found: dict[str, Any] = {name: self.versions[name] for name in learner.libraries}
        found["code"] = [self.numerics[learner.numerics], self.code.get(str(model.name))]
        return found | (self.backbone_versions(model) if model.pretrained else {})

    def backbone_versions(self, model: Model) -> dict[str, Any]:
        found: dict[str, Any] = {name: self.versions[name] for name in ("timm", "torch")}
        found["weights"] = self.weights[weights_name(model)]["sha256"]
        if model.frozen:
            found["features"] = asdict(self.torch_setup(convolutional=True))
            found["backbone"] = [model.pretrained, self.numerics["NEURAL"]]
        return found
