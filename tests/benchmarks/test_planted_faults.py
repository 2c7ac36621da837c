import pytest

from benchmarks.checks.planted_faults import FAULTS, ROOT


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_can_still_be_planted(fault):
    assert (ROOT / "src/holdfair" / fault.file).read_text().count(fault.right) == 1
