"""One data set and seed of the recipe: `fit`, its rivals and `labels`, under every holdout."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.real_noise import rivals
from holdfair.core.files import atomic
from holdfair.core.fingerprint import fingerprint
from holdfair.guided.references.fitting import problem_of
from holdfair.io.checks import unrecorded
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import fit_label_model
from holdfair.labels.out_of_fold import out_of_fold
from holdfair.labels.result import label_check
from holdfair.study.plan import plan, read_source

CONTROLLED = "representative", "skewed"  # the holdouts that are also tried with clean labels
FEWEST_POSITIVES = 20  # a group with fewer in the test rows has no recall worth comparing


@dataclass(frozen=True)
class Remembering:
    """A learner that fits once to the training rows alone, for all the holdouts."""

    learner: object
    models: dict = field(default_factory=dict)

    def __getattr__(self, name):
        return getattr(self.learner, name)

    def fit(self, rows, *, check_on=None, choices=None):
        key = fingerprint(rows.fingerprint, check_on and check_on.fingerprint, choices)
        if key not in self.models:
            self.models[key] = self.learner.fit(rows, check_on=check_on, choices=choices)
        return self.models[key]


def stored_results(recipe, name, seed, folder, out):
    if not (path := out / f"{name}-{seed}.csv").exists():
        found = pd.DataFrame(_results(recipe, name, seed, folder))
        with atomic(path) as scratch:
            found.round(5).to_csv(scratch, index=False)
    return pd.read_csv(path)


def _results(recipe, name, seed, folder):
    experiment = replace(recipe.experiments[name], guides=("relabel",))
    recipe = replace(recipe, seeds=(seed,), experiments={name: experiment})
    jobs = {
        (t.arm.train, t.arm.holdout): job
        for t, job in plan(recipe, partial(read_source, place=folder))[0].items()
    }
    truth = jobs["clean", "representative"].train.labels
    for labels in experiment.train:
        learner = None
        for holdout in CONTROLLED if labels == "clean" else experiment.holdout:
            job = jobs[labels, holdout]
            problem = problem_of(job)
            learner = learner or Remembering(problem.learner)
            problem = replace(problem, given_learner=learner)
            cell = {"data": name, "seed": seed, "labels": labels, "holdout": holdout}
            drawn = "by-class" if "skewed" in holdout and problem.groups_are_labels else "random"
            found = _label_model(problem, drawn)
            test = learner.prepared(job.test)
            for method, logits in _methods(problem, found, with_rivals=labels != "clean").items():
                yield (
                    cell
                    | {"method": method}
                    | _measured(logits(test).argmax(axis=1), job, experiment)
                )
            yield cell | {"method": "labels"} | _checked(problem, found, truth, job.positive_id)
            if holdout in CONTROLLED:
                again = _label_model(_checked_again(problem, truth, seed), drawn)
                yield (
                    cell
                    | {"method": "labels, checked again"}
                    | _checked(problem, again, truth, job.positive_id)
                )


def _label_model(problem, drawn):
    holdout = replace(problem.holdout, sampling=unrecorded(len(problem.holdout), drawn))
    data = LabelledData(problem.train, holdout)
    return fit_label_model(data, problem.learner, problem.settings.seed, problem.target)


def _methods(problem, found, with_rivals):
    learner, train, holdout = problem.learner.learner, problem.train, problem.holdout
    given = found.data.training_set(*found.stored(corrected=True))
    methods = {
        "plain": problem.learner.fit(train).log_probabilities,
        "relabel": learner.fit(
            given.rows, targets=given.targets, weights=given.weights
        ).log_probabilities,
    }
    methods["fit"] = methods["relabel" if found.trial and found.trial.is_passed else "plain"]
    if with_rivals:
        gold = rivals.gold_loss_correction(learner, methods["plain"], train, holdout)
        methods |= {
            "stopped on the holdout": rivals.stopped_on_holdout(learner, train, holdout),
            "holdout only": rivals.holdout_only(learner, holdout),
            "pooled": rivals.pooled(learner, train, holdout),
            "fine-tuned": rivals.fine_tuned(learner, methods["plain"], holdout),
            "gold loss correction": gold[0],
            "gold loss correction, tuned on the holdout": gold[1],
            "cleanlab": rivals.cleanlab(problem.learner, train, _probabilities(problem)),
        }
    return methods


def _probabilities(problem):
    data = LabelledData(problem.train, problem.holdout)
    scores = out_of_fold(data, problem.learner, problem.settings.seed)
    return np.exp(scores[problem.train_rows].astype(float))


def _measured(guesses, job, experiment):
    """A group's recall is its TPR where there is a positive class, and else its accuracy."""
    labels, groups = job.test.labels, job.test.groups[experiment.skew].to_numpy()
    hits = guesses == labels
    counted = labels >= 0 if job.positive_id is None else labels == job.positive_id
    recalls = [hits[counted & (groups == each)] for each in np.unique(groups)]
    figures = {
        "accuracy": hits.mean(),
        "worst": min(r.mean() for r in recalls if len(r) >= FEWEST_POSITIVES),
    }
    if wronged := next(iter(experiment.labels.values())).group:
        figures["tpr"] = hits[counted & (groups == wronged)].mean()
        figures["fpr"] = 1 - hits[~counted & (groups == wronged)].mean()
    return figures


def _checked(problem, found, truth, positive):
    from cleanlab.rank import get_label_quality_scores

    check = label_check(found, "label", positive)
    names = problem.groups[problem.train_rows]
    is_wrong, covered, widths = problem.train.labels != truth, [], []
    for group in check.groups:
        rates = [(group.wrong, truth >= 0)]
        if check.positive:
            rates += [
                (group.missed_positives, truth == positive),
                (group.false_positives, truth != positive),
            ]
        for estimate, among in rates:
            rate = is_wrong[among & (names == group.group)].mean()
            covered.append(estimate.low - 1e-9 <= rate <= estimate.high + 1e-9)
            widths.append(estimate.high - estimate.low)
    figures = {
        "covered": np.mean(covered),
        "width": np.mean(widths),
        "bias": float(bool(check.biases)),
    }
    if is_wrong.any() and not found.checked_again["rows"]:
        quality = get_label_quality_scores(problem.train.labels, _probabilities(problem))
        figures["precision"] = average_precision_score(is_wrong, check.rows["probability_wrong"])
        figures["cleanlab_precision"] = average_precision_score(is_wrong, -quality)
    return figures


def _checked_again(problem, truth, seed):
    """With a holdout of training rows, as many of each group as the real holdout has."""
    keys = np.arange(1, len(truth) + 1, dtype=np.uint64)
    train, groups = replace(problem.train, keys=keys), problem.train.groups.copy()
    if problem.groups_are_labels:
        groups.iloc[:, 0] = np.array(train.classes)[truth]
    true, order = (
        replace(train, labels=truth, groups=groups),
        np.random.default_rng(seed).permutation(len(truth)),
    )
    counts, names = problem.holdout.groups.iloc[:, 0].value_counts(), groups.iloc[order, 0]
    rows = np.concatenate([order[names == name][:count] for name, count in counts.items()])
    return replace(problem, train=train, holdout=true.take(np.sort(rows)))
