"""The findings of the preset `even`. Each function takes the studies by name."""

from claims import Claim, Grid, balanced_errors, errors_and_costs, errors_in, worst_accuracies

from evenslice.reporting.numbers import Number

# By study: its title, and the monolith and the cheap arm that have `even`'s loss and learning rate.
OTHER_STUDIES = {
    "even-resnet": ("MNIST, ResNet-18", "monolith-tuned", "rus-tuned"),
    "even-bar": ("BAR", "monolith-tuned", "rus-tuned"),
    "even-groups": ("Even-Odd", "monolith-by-group-tuned", "sisa-by-group-tuned"),
    "even-adult": ("Adult", "monolith-by-group-tuned", "sisa-by-group-tuned"),
}
WITH_GROUPS = {"even-groups", "even-adult"}


def digits(studies):
    study = studies["even-digits"]
    columns = {size: errors_in(study, "size", size) for size in study.keys("size")}
    return errors_and_costs(study, columns | {"balanced error": balanced_errors(study)})


def digit_findings(studies):
    """Against the arms that have `even`'s loss and learning rate, and against the tally."""
    study = studies["even-digits"]
    errors = balanced_errors(study)
    for other in ("sisa-tuned", "rus-tuned", "monolith-tuned", "tally"):
        words = f"even has less balanced error than {other}"
        yield Claim(words, errors["even"] - errors[other], "below")
    errors = errors_in(study, "size", "majority", "1:10", "1:100")
    words = "Without the class at 1:1000, even has less error than sisa-tuned (mean of the 3 sizes)"
    yield Claim(words, errors["even"] - errors["sisa-tuned"], "below")


def _errors(studies, name):
    """By arm: the worst group's error where there are groups, and otherwise the balanced one."""
    if name in WITH_GROUPS:
        return {arm: one.complement() for arm, one in worst_accuracies(studies[name]).items()}
    return balanced_errors(studies[name])


def others(studies):
    rows = []
    for name, (title, monolith, cheap) in OTHER_STUDIES.items():
        errors, measure = (
            _errors(studies, name),
            "worst group" if name in WITH_GROUPS else "balanced",
        )
        arms = "sisa", monolith, cheap, "even", "tally"
        rows.append([title, measure, *(Number.of(errors[a]) if a in errors else "" for a in arms)])
    return Grid(["", "error", "plain SISA", "monolith", "cheap rival", "`even`", "`tally`"], rows)


def other_findings(studies):
    for name, (title, monolith, cheap) in OTHER_STUDIES.items():
        errors = _errors(studies, name)
        for other in cheap, monolith:
            words = f"{title}: even has less error than {other}"
            yield Claim(words, errors["even"] - errors[other], "below")
