"""What a plan is made from: a build context and each dataset's records. Its hash names the plan."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from evenslice.config.arm import Model
from evenslice.config.build_targets import BuildTarget
from evenslice.journal.events import Applied
from evenslice.plan.context import BuildContext
from evenslice.store import files, paths
from evenslice.store.keys import key_of


@dataclass
class PlanInputs:
    context: BuildContext
    # By dataset: the path of its records, and the requests that they were filtered against.
    records: dict[str, str]
    applied: dict[str, Applied]

    @classmethod
    def read(cls, key: str) -> Self:
        stored = files.read_json(paths.plan_inputs(key))
        applied = {name: Applied(**one) for name, one in stored["applied"].items()}
        return cls(BuildContext.from_dict(stored["survey"]), stored["records"], applied)

    def to_dict(self) -> dict[str, object]:
        applied = {name: one.model_dump() for name, one in self.applied.items()}
        return {"survey": self.context.to_dict(), "records": self.records, "applied": applied}

    @cached_property
    def key(self) -> str:
        """The plan's key. It depends on the order of arms and studies, which the report shows."""
        return key_of(json.dumps(self.to_dict()))

    def backbone_key(self, model: Model) -> str:
        return key_of(self.context.backbone_versions(model))

    def inputs(self, dataset: str, model: Model) -> str:
        """Return the file that the model reads its inputs from: records, or cached features."""
        if not model.has_cached_features:
            return self.records[dataset]
        key = key_of(self.records[dataset], self.backbone_key(model))
        return paths.artifact("features", dataset, key)

    @cached_property
    def assignments(self) -> dict[BuildTarget, str]:
        """For each study and served model, the file that assigns its records to shards."""
        context, found = self.context, {}
        for build_target, study in context.studies.items():
            file = study.rehearsal.file if study.rehearsal else None
            key = key_of(
                build_target.stored,
                self.records[study.dataset],
                study.model_dump_json(),
                [context.numerics["SHARDING"], context.versions["scipy"]],
                [context.code.get(arm.placement) for arm in study.arms.values()],
                *([context.lists.get(file)] if file else []),
            )
            found[build_target] = paths.artifact("assignments", study.dataset, key)
        return found
