"""The ways to carry out a rehearsed deletion. `learners/neural/unlearning/` holds their code."""

from evenslice.config.methods import Setting

EXACT, NONE = "exact", "none"


def _descent(learning_rate: float) -> dict[str, Setting]:
    return {"epochs": Setting(1.0, 0.001, 10_000), "learning_rate": Setting(learning_rate, high=10)}


# The defaults were chosen on MNIST's validation records, and ssd's on Adult's.
UNLEARNING: dict[str, dict[str, Setting]] = {
    EXACT: {},
    NONE: {},
    "fine-tune": _descent(1e-2),
    "gradient-ascent": _descent(1e-2) | {"ascent": Setting(0.001, high=1)},
    "scrub": _descent(3e-4)
    | {
        "rounds": Setting(2, 1, 1_000),
        "forget_passes": Setting(2, 1, 1_000),
        "distillation": Setting(0.001),
    },
    "salun": _descent(3e-4) | {"salient_share": Setting(0.5, high=1)},
    "ssd": {"selection": Setting(30.0), "dampening": Setting(1.0)},
}
