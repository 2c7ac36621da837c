"""The guard, quotas and steering, on scores that are written down rather than learned."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import holdfair as hf

GROUPS = np.tile(["a", "b", "c", "d"], 100)


def run(irreducible, losses=1.0, epochs=30, repair=None, kind=hf.RhoLoss, **options):
    """Each row's loss is fixed, up to a jitter. Returns the guide, and each group's share."""
    details = {"repair": repair} if repair else {}
    values = np.asarray(irreducible, np.float32)
    reference = hf.Reference(kind.reference_kind, values, "train", "holdout", None, details)
    generator = torch.Generator().manual_seed(0)

    def loss_fn(model, batch):
        return batch[0] + torch.rand(len(batch[0]), generator=generator) + 0 * model.bias

    guide, model = kind(reference, loss_fn=loss_fn, groups=GROUPS, **options), nn.Linear(1, 1)
    rows = hf.indexed(TensorDataset(torch.tensor(losses * np.ones(400)).float()))
    for _ in range(epochs):
        for batch in DataLoader(rows, batch_size=40, shuffle=True, generator=generator):
            guide.loss(model, batch)
    return guide, guide.tally.by_group().set_index("group")["pick_share"].to_dict()


def warnings_of(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "holdfair.guard"]


def test_the_guard_names_a_starved_group_once_and_early(caplog):
    guide, _ = run(3.0 * (GROUPS == "c"))
    (warning,) = warnings_of(caplog)
    assert warning.startswith("By step 64,")
    assert "'c'" in warning
    assert "--repair auto" in warning
    assert guide.guard.starved == ["c"]


def test_the_guard_does_not_advise_a_repair_that_was_made(caplog):
    run(3.0 * (GROUPS == "c"), repair={"applied": "vetted"})
    (warning,) = warnings_of(caplog)
    assert "--repair" not in warning
    assert "holdfair labels" in warning


def test_the_guard_is_quiet_when_picks_differ_by_chance(caplog):
    run(np.zeros(400))
    assert warnings_of(caplog) == []


def test_the_guard_is_quiet_for_a_random_group_that_happens_to_lack_the_hard_rows(caplog):
    is_hard = np.isin(np.arange(400), [0, 1, 3, 4, 5, 7, 8, 9])  # none of them is of "c"
    _, shares = run(np.where(is_hard, 1, 0.001), kind=hf.FairGen)
    assert shares["c"] < 0.02
    assert warnings_of(caplog) == []


def test_the_guard_watches_weights_too():
    guide, _ = run(np.where(GROUPS == "b", 0.05, 1), kind=hf.FairGen)
    assert guide.guard.starved == ["b"]


def test_the_guard_accepts_a_small_share_that_the_target_asks_for():
    target = {"a": 0.33, "b": 0.01, "c": 0.33, "d": 0.33}
    repair = {"applied": "resample", "target": target}
    guide, _ = run(np.where(GROUPS == "b", 0.03, 1), kind=hf.FairGen, repair=repair)
    assert guide.guard.starved == []


def test_quotas_give_the_targets_shares_whatever_the_scores():
    target = {"a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4}
    _, shares = run(3.0 * (GROUPS == "d"), repair={"applied": "quotas", "target": target})
    assert shares == pytest.approx(target, abs=0.005)


def test_quotas_refuse_groups_that_they_were_not_set_for():
    with pytest.raises(hf.HoldfairError, match="sets quotas for"):
        run(np.zeros(400), repair={"applied": "quotas", "target": {"x": 0.5, "y": 0.5}})


def test_steering_moves_picks_to_the_group_that_is_behind():
    behind = np.where(GROUPS == "a", 0.5, 0.2)  # its reducible loss is the same as the others'
    shares = [run(behind, behind, steer=steer)[1]["a"] for steer in (0, 0.05, 1)]
    assert shares[0] == pytest.approx(0.25, abs=0.04)
    assert shares[0] + 0.05 < shares[1] < shares[2] - 0.05


@pytest.mark.parametrize("steer", [-0.1, 1.5, float("nan")])
def test_steering_outside_its_range_is_refused(steer):
    with pytest.raises(hf.HoldfairError, match="must be 0 to 1"):
        run(np.zeros(400), steer=steer)
