"""Worked numbers for the guides that weigh groups, and the holdouts that guides draw from."""

import numpy as np
import pytest
import torch
from sklearn.metrics import mutual_info_score
from torch import nn
from torch.utils.data import DataLoader

import holdfair as hf
from holdfair.guided.batch import Shortlist
from holdfair.guided.guides.divdis import diversity_penalty

MODEL, CPU = nn.Linear(1, 1), torch.device("cpu")


def stated(model, losses):
    return losses + 0 * model.bias


def batch_of(rows, losses):
    return hf.Batch(torch.tensor(rows), torch.tensor(losses))


@pytest.mark.parametrize("own_loader", [True, False])
def test_balanced_gives_groups_of_6_3_and_1_equal_shares(own_loader):
    guide, rows = (
        hf.Balanced(np.repeat(["a", "b", "c"], [60, 30, 10]), loss_fn=stated),
        torch.ones(100),
    )
    for batch in (
        guide.loader(rows, 30, drop_last=True) if own_loader else DataLoader(hf.indexed(rows), 30)
    ):
        guide.loss(MODEL, batch)
    assert guide.tally.by_group()["pick_share"].tolist() == pytest.approx([1 / 3] * 3)
    if not own_loader:
        assert guide.tally.by_row()[[0, 60, 90]] == pytest.approx([5 / 9, 10 / 9, 10 / 3])


def test_group_dro_multiplies_each_weight_and_an_absent_group_by_its_last_loss():
    guide = hf.GroupDro(["a", "a", "b", "c"], strength=100, loss_fn=stated)
    loss = guide.loss(MODEL, Shortlist(*batch_of([0, 1, 2, 3], [0.5, 1.5, 2.0, 0.0])))
    a, b, c = np.exp([1, 2, 0])
    assert loss.item() == pytest.approx((a * 1 + b * 2) / (a + b + c))
    # From another loader. A quarter of the rows are of c, so each counts four times its weight.
    a, b, c = np.exp([1 + 1, 2 + 0, 0 + 1])
    loss = guide.loss(MODEL, batch_of([2, 3], [0.0, 1.0]))
    assert loss.item() == pytest.approx(4 * c / (a + b + c) / 2)


@pytest.mark.parametrize(("own_loader", "size"), [(True, 8), (False, 8), (True, 1), (False, 1)])
def test_group_dro_turns_to_a_rare_hard_group_under_any_loader(own_loader, size):
    torch.manual_seed(0)
    is_rare = torch.arange(100) < 2
    guide, rows = hf.GroupDro(is_rare, loss_fn=stated), 1.0 + is_rare
    usual = DataLoader(hf.indexed(rows), size, shuffle=True)
    loader = guide.loader(rows, size, drop_last=True) if own_loader else usual
    while guide.tally.steps < 900:
        for batch in loader:
            guide.loss(MODEL, batch)
    # The rare group's log odds rise by 0.01 a step.
    expected = torch.sigmoid(0.01 * torch.arange(guide.tally.steps)).mean().item()
    assert guide.tally.by_group()["pick_share"][1] == pytest.approx(expected, abs=0.04)


def test_group_dro_goes_on_from_a_state_without_last_losses():
    guide = hf.GroupDro(["a", "b"], loss_fn=stated)
    state = guide.state_dict() | {"log_weights": torch.tensor([0.25, 0.75]).log()}
    del state["last_losses"]
    guide.load_state_dict(state)
    guide.loss(MODEL, batch_of([0, 1], [1.0, 1.0]))
    assert guide.tally.by_row() == pytest.approx([0.5, 1.5])


def test_reducr_turns_to_the_group_whose_holdout_loss_is_high():
    """Row 0 has an excess of 2 for group a, and row 1 of 1 for b."""
    values = np.float32([[1, 9], [9, 2]])
    reference = hf.Reference("group_loss", values, "", "", details={"groups": ["a", "b"]})
    holdout = hf.Holdout.of(torch.tensor([1.0, 4.0]), ["a", "b"])
    guide = hf.Reducr(reference, holdout, 0.5, strength=1000, loss_fn=stated)
    picks = []
    for _ in range(3):
        guide.loss(MODEL, batch_of([0, 1], [3.0, 3.0]))
        picks.append(guide.tally.by_row().tolist())
    # Each pick of row 0 moves the log odds of b by 0.1 * ((2 - 1) - (0 - 4)); they need log 2.
    assert picks == [[1, 0], [2, 0], [2, 1]]


def test_a_reference_for_each_group_survives_saving(tmp_path):
    x = torch.randn(80, 2, generator=torch.Generator().manual_seed(0))
    rows = x, (x[:, 0] > 0).long()
    options = {
        "by_group": True,
        "steps": 400,
        "learning_rate": 0.02,
        "path": tmp_path / "r.parquet",
    }
    fitted, loaded = (
        hf.fit_reference(lambda: nn.Linear(2, 2), rows, rows, **options) for _ in range(2)
    )
    np.testing.assert_array_equal(fitted.values, loaded.values)
    assert list(loaded.to_frame()) == ["row", "group_loss:0", "group_loss:1"]
    zeros = fitted.values[rows[1] == 0].mean(axis=0)
    assert zeros[0] < zeros[1]


def test_the_diversity_penalty_is_mutual_information_plus_divergence():
    first, second = [0, 0, 1, 1, 1, 0], [0, 0, 1, 1, 0, 1]
    probabilities = nn.functional.one_hot(torch.tensor([first, second]).T).float()
    divergence = 0.5 * np.log(0.5 / 0.25) + 0.5 * np.log(0.5 / 0.75)
    expected = mutual_info_score(first, second) + divergence
    assert diversity_penalty(probabilities, torch.tensor([1.0, 3.0])).item() == pytest.approx(
        expected, abs=1e-5
    )


def test_a_repaired_holdout_has_the_targets_shares_and_borrows_right_labels():
    generator = torch.Generator().manual_seed(0)

    def blobs(counts):
        labels = torch.arange(3).repeat_interleave(torch.tensor(counts))
        return 4 * torch.eye(3)[labels] + 0.5 * torch.randn(
            len(labels), 3, generator=generator
        ), labels

    (x, y), held = blobs([200, 200, 200]), blobs([45, 45, 0])
    y[::5] = (y[::5] + 1) % 3
    holdout = hf.repair_holdout(
        lambda: nn.Linear(3, 3), (x, y), held, target="equal", steps=200, learning_rate=0.05
    )
    inputs, labels = holdout.draw(0, 90, CPU).data
    assert holdout.repair["applied"] == "vetted"
    assert labels.bincount().tolist() == [30, 30, 30]
    assert (inputs.argmax(dim=1) == labels).float().mean() > 0.97


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--guide", "forml", "--compile"], "Leave out --compile"),
        (["--guide", "reweight", "--repair", "quotas"], "is for rho-loss"),
        (["--guide", "reducr", "--repair", "resample"], "is for rho-loss"),
        (["--steer", 0.5, "--scoring", "lazy", "--steps", 2], "needs exact scoring"),
    ],
)
def test_what_cannot_work_is_refused(cli, tables, tmp_path, flags, cause):
    assert cause in cli("train", *tables, *flags, "--out", tmp_path / "run", status=2).stderr


def test_any_guide_can_be_forecast(cli, tables, tmp_path, make_table):
    skewed = make_table(400, seed=1).query("region == 'north' or index < 6")
    skewed.to_csv(tmp_path / "holdout.csv", index=False)
    printed = cli(
        "audit", *tables, "--forecast", "--guide", "reweight", "--steps", 15, "--json"
    ).stdout
    assert "under unrepaired reweight" in printed
    assert '"forecast": {' in printed
