"""The findings of the preset `even`. Each function takes the studies by name."""

from claims import Claim, balanced_errors, errors_and_costs, errors_in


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
