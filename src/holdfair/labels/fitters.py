"""The two kinds of reference that relabelling gives."""

from holdfair.guided.references.problem import Problem
from holdfair.labels import Labels, Relabelling
from holdfair.labels.biases import recorded_biases


def soft_labels(problem: Problem) -> Labels:
    return _with_biases(Relabelling.of(problem), corrected=True)


def chosen_labels(problem: Problem) -> Labels:
    """The corrected labels if they win their trial, and otherwise the given ones."""
    found = Relabelling.of(problem)
    return _with_biases(found, bool(found.trial and found.trial["better"] == "relabel"))


def _with_biases(found: Relabelling, corrected: bool) -> Labels:
    values, details = found.labels(corrected)
    details["relabelling"]["biases"] = recorded_biases(found)
    return values, details
