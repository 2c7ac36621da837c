"""Plant one fault at a time in a copy of the source, and see that the tests fail.

python -m benchmarks.checks.planted_faults [WORDS OF A FAULT'S NAME ...]
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Fault(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str
    tests: str


FAULTS = [
    Fault(
        "a flipped score sign",
        "guided/guides/rho_loss.py",
        "losses - self._irreducible(rows)",
        "losses + self._irreducible(rows)",
        "tests/guides/test_rho_loss.py",
    ),
    Fault(
        "a flipped sign in lazy scores",
        "guided/selecting.py",
        "last - floor",
        "last + floor",
        "tests/guides/test_rho_loss.py",
    ),
    Fault(
        "weights normalised for each batch",
        "generation/fairgen.py",
        "/ self._mean",
        "/ self._weights(batch.rows).mean()",
        "tests/references/test_weights.py",
    ),
    Fault(
        "a holdout row leaked into a study's training rows",
        "study/plan.py",
        "    skew = Skew.of(",
        "    train_pool = pool\n    skew = Skew.of(",
        "tests/training/test_separation.py",
    ),
    Fault(
        "the holdout trained on",
        "guided/trainer.py",
        "self.feed(self.job.train, training=True)",
        "self.feed(self.job.train, training=True)\n"
        "        self.job.train.source[0] = self.job.holdout.source[0]",
        "tests/training/test_separation.py",
    ),
    Fault(
        "an off-by-one row id",
        "guided/batch.py",
        "Batch(torch.tensor(row), self",
        "Batch(torch.tensor((row + 1) % len(self)), self",
        "tests/references/test_own_loop.py",
    ),
    Fault(
        "an off-by-one lookup",
        "core/devices.py",
        "self._values[rows]",
        "self._values[rows - 1]",
        "tests/guides/test_rho_loss.py",
    ),
    Fault(
        "a dropped group",
        "core/values.py",
        "return sorted(set(names), key=key)",
        "return sorted(set(names) - {BLANK}, key=key)",
        "tests/metrics",
    ),
    Fault(
        "an entity's rows taken as independent",
        "metrics/counts.py",
        "Counts(hits, rows, self.design_effect(residuals, among))",
        "Counts.independent(hits, rows)",
        "tests/metrics/test_scores.py",
    ),
    Fault(
        "a stored threshold that `predict` ignores",
        "commands/predict.py",
        "= record.decision,",
        "= None,",
        "tests/verdicts/test_thresholds.py",
    ),
    Fault(
        "a training row's trusted label seen by a method",
        "study/plan.py",
        "train = replace(train, labels=labels[train_name][train.ids])",
        "given = labels[train_name][train.ids]\n"
        "            train = replace(train, labels=np.where(train.ids % 9, given, train.labels))",
        "tests/training/test_separation.py",
    ),
    Fault(
        "a holdout row's own label seen by its trial",
        "labels/correction.py",
        "softmax(fit.unseen(seen), axis=1)",
        "found[rows]",
        "tests/labels",
    ),
    Fault(
        "test rows used to choose a method",
        "guided/references/fitting.py",
        'job.encoded(job.splits["holdout"], encoder)',
        "job.encoded(job.evaluated, encoder)",
        "tests/training/test_separation.py",
    ),
    Fault(
        "test rows used to choose a threshold",
        "runs/predictions.py",
        "scored[role] = rows, predict(role, rows)",
        'role_seen = "test" if role == "holdout" and run.test else role\n'
        "            scored[role] = rows, predict(role_seen, rows % len(run.splits[role_seen]))",
        "tests/verdicts/test_thresholds.py",
    ),
    Fault(
        "groups' transition matrices swapped",
        "labels/correction.py",
        "enumerate(self._matrices)",
        "enumerate(self._matrices[::-1])",
        "tests/labels",
    ),
    Fault(
        "a row's own check reaching its prediction",
        "labels/cross_fitting.py",
        "found.without(np.flatnonzero(is_ours))",
        "found",
        "tests/labels/test_figures.py",
    ),
    Fault(
        "checks counted without their probabilities",
        "metrics/survey.py",
        "1 / probabilities[own]",
        "np.full(len(own), 2.0)",
        "tests/labels/test_figures.py",
    ),
    Fault(
        "a selected row altered",
        "corpus/writing.py",
        "stream.write(content)",
        'stream.write(content.replace(b"a ", b"e ", 1))',
        "tests/corpus/test_files.py",
    ),
]


def first_failure(fault):
    with TemporaryDirectory() as scratch:
        file = shutil.copytree(ROOT / "src/holdfair", Path(scratch, "holdfair")) / fault.file
        text = file.read_text()
        assert text.count(fault.right) == 1, f"{fault.name} no longer applies"
        file.write_text(text.replace(fault.right, fault.wrong))
        ran = subprocess.run(
            [sys.executable, "-m", "pytest", "-xq", "-m", "not slow", fault.tests],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": scratch},
            capture_output=True,
            text=True,
        )
    failed = re.search(r"^FAILED (\S+)", ran.stdout, re.MULTILINE)
    return failed and failed[1]


if __name__ == "__main__":
    chosen = [
        fault for fault in FAULTS if any(words in fault.name for words in sys.argv[1:] or [""])
    ]
    failures = {fault.name: first_failure(fault) for fault in chosen}
    for name, test in failures.items():
        print(f"{name}: {f'caught by {test}' if test else 'NOT CAUGHT'}")
    sys.exit(not all(failures.values()))
