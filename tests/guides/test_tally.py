import pytest
import torch

from holdfair.guided.tally import Tally


def test_picks_are_counted_by_row_and_by_group():
    tally = Tally({"sex": ["f", "f", "m", "m"], "age": [1, 2, 2, 2]})
    tally.add(torch.tensor([0, 1]))
    tally.add(torch.tensor([0, 2]), torch.tensor([1.5, 0.5]))
    assert tally.by_row().tolist() == [2.5, 1, 0.5, 0]
    shares = tally.by_group().set_index(["attribute", "group"])
    assert shares["pick_share"].tolist() == [3.5 / 4, 0.5 / 4, 2.5 / 4, 1.5 / 4]
    assert shares["row_share"].tolist() == [0.5, 0.5, 0.25, 0.75]


def test_tensors_may_be_filled_again_and_a_saved_state_has_every_step():
    tally, rows, weights = Tally(["a", "b"]), torch.tensor([0]), torch.tensor([2.0]).double()
    tally.add(rows, weights)
    tally.add(rows.fill_(1), weights.fill_(3))
    resumed = Tally(["a", "b"])
    resumed.add(rows)  # which the loaded state replaces
    resumed.load_state_dict(tally.state_dict())
    assert resumed.by_row().tolist() == resumed.by_group()["picks"].tolist() == [2, 3]


@pytest.mark.parametrize("steps", [16, 513, 3000])
def test_history_stays_small_and_in_order(steps):
    tally = Tally(["early", "late"])
    for step in range(steps):
        tally.add(torch.tensor([int(step >= steps // 2)]))
        if step == 3:
            tally.by_group()  # looking part-way through must change nothing
    late = tally.over_time().query("group == 'late'")
    assert len(late) <= 64
    assert late["step"].iloc[-1] == steps
    assert late["pick_share"].is_monotonic_increasing
    assert late["pick_share"].iloc[[0, -1]].tolist() == [0, 1]
    assert tally.by_group()["picks"].tolist() == [steps // 2, steps - steps // 2]
