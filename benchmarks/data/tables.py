"""Tables that are used as they were published, and a sample of the readmissions."""

import numpy as np

from benchmarks.data.cells import read_table

PATIENTS = 28_000


def copied(*files):
    return {file.name: file.read_bytes() for file in files}


def readmission(file):
    """Every stay of some of the patients, with its raw codes."""
    stays = read_table(file)
    patients = stays["patient_nbr"].unique()
    drawn = patients[np.random.RandomState(0).permutation(len(patients))[:PATIENTS]]
    return stays[stays["patient_nbr"].isin(drawn)]
