"""In other people's training set-ups, a guide works or is refused. It is never silently off."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, SubsetRandomSampler, WeightedRandomSampler

import holdfair as hf
from holdfair.guided.guides.baselines import Pooled

X = torch.randn(48, 4, generator=torch.Generator().manual_seed(0))
ROWS, GROUPS = (X, (X[:, 0] > 0).long()), ["a", "b"] * 24
REFERENCE = hf.Reference.from_losses(np.linspace(0, 1, 48))
BY_GROUP = hf.Reference("group_loss", np.ones((48, 2), "f4"), "", "", None, {"groups": ["a", "b"]})
HOLDOUT = hf.Holdout.of(ROWS, GROUPS)
SELECTING = {
    "exact": lambda keep: hf.RhoLoss(REFERENCE, keep),
    "lazy": lambda keep: hf.RhoLoss(REFERENCE, keep, scoring="lazy"),
    "reducr": lambda keep: hf.Reducr(BY_GROUP, HOLDOUT, keep),
}
DIFFERENTIATING = {
    "reweight": lambda: hf.Reweight(HOLDOUT, groups=GROUPS),
    "forml": lambda: hf.Forml(HOLDOUT, GROUPS),
}


class Net(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.last, self.reentrant = nn.Linear(4, 8), nn.Linear(8, 2), reentrant
        self.middle = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Dropout(0.2))

    def forward(self, x):
        if self.reentrant is None:
            return self.last(self.middle(self.first(x)))
        return self.last(checkpoint(self.middle, self.first(x), use_reentrant=self.reentrant))


def batches(size):
    return DataLoader(hf.indexed(ROWS), size)


@pytest.mark.parametrize("name", SELECTING)
@pytest.mark.parametrize(("keep", "size"), [(0.1, 1), (0.1, 2), (0.5, 1), (0.9, 4)])
def test_a_batch_too_small_to_select_from_is_refused(name, keep, size):
    guide = SELECTING[name](keep)
    with pytest.raises(hf.HoldfairError, match=f"a batch of {size} would train on"):
        guide.loader(ROWS, size)
    with pytest.raises(hf.HoldfairError, match="rows or more at a time"):
        for batch in batches(size):
            guide.loss(Net(), batch)
    assert guide.tally.steps == (0 if keep == 0.1 else 2)


def test_a_last_batch_of_one_row_is_no_fault():
    guide = SELECTING["exact"](0.1)
    for batch in batches(47):
        guide.loss(Net(), batch)
    assert guide.tally.steps == 2


def test_forml_is_refused_where_it_would_train_plainly():
    with pytest.raises(hf.HoldfairError, match="would train plainly"):
        DIFFERENTIATING["forml"]().loader(ROWS, 1)


def test_pooling_is_refused_where_it_would_train_on_the_holdout_alone(cli, tables, tmp_path):
    flags = "--guide", "pooled", "--batch-size", 1, "--out", tmp_path / "run"
    assert "only a row of the holdout" in cli("train", *tables, *flags, status=2).stderr


def test_a_users_sampler_is_the_one_that_others_see():
    sampler = WeightedRandomSampler([1] + [0] * 47, 16)
    loader = hf.Uniform().loader(ROWS, 8, sampler=sampler)
    assert loader.sampler is sampler
    assert [batch.rows.tolist() for batch in loader] == [[0] * 8] * 2


def test_a_sampler_that_would_be_ignored_is_refused():
    with pytest.raises(hf.HoldfairError, match="sampler would be ignored"):
        hf.GroupDro(GROUPS).loader(ROWS, 8, sampler=SubsetRandomSampler(range(24)))
    with pytest.raises(hf.HoldfairError, match="makes its own batches"):
        hf.Uniform().loader(ROWS, 8, batch_sampler=[[0, 1]])


@pytest.mark.parametrize("name", DIFFERENTIATING)
def test_gradient_checkpointing_changes_no_weight_and_no_gradient(name):
    batch = next(iter(batches(16)))
    with pytest.raises(hf.HoldfairError, match="use_reentrant=False"):
        DIFFERENTIATING[name]().loss(Net(reentrant=True), batch)
    if hasattr(torch.utils.checkpoint, "_NoopSaveInputs"):  # which has no forward-mode rule
        with pytest.raises(hf.HoldfairError, match="checkpointing may be the cause"):
            DIFFERENTIATING[name]().loss(Net(reentrant=False), batch)
        return
    ended = []
    for model in Net(), Net(reentrant=False):
        guide = DIFFERENTIATING[name]()
        torch.manual_seed(1)
        for batch in batches(16):
            guide.loss(model, batch).backward()
        ended.append((guide.tally.by_row(), [each.grad for each in model.parameters()]))
    assert ended[0][0].std() > 0.01
    torch.testing.assert_close(*ended, atol=1e-5, rtol=1e-4)


def test_a_sharded_model_is_refused_where_whole_gradients_are_needed():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        fully_shard(model := Net(), mesh=init_device_mesh("cpu", (1,)))
        batch = next(iter(batches(16)))
        for make_guide in DIFFERENTIATING.values():
            with pytest.raises(hf.HoldfairError, match="FSDP"):
                make_guide().loss(model, batch)
        if hasattr(torch.cpu.Stream, "record_event"):  # without which FSDP cannot run on a CPU
            SELECTING["exact"](0.5).loss(model, batch).backward()
            assert all(each.grad is not None for each in model.parameters())
    finally:
        dist.destroy_process_group()


@pytest.fixture(scope="module")
def measured():
    """Rows with no class ids to know them by, and their reference."""

    def squared_error(model, data):
        return (model(data[0])[:, 0] - data[1]).square()

    inputs = torch.randn(6000, 4, generator=torch.Generator().manual_seed(0))
    rows = inputs, inputs.sum(1)
    reference = hf.fit_reference(Net, rows, (X, X.sum(1)), loss_fn=squared_error, steps=1)
    return rows, reference


def test_rows_without_labels_that_were_shuffled_since_are_refused(measured, tmp_path):
    rows, reference = measured
    reference.save(tmp_path / "reference.parquet")
    guide = hf.RhoLoss(hf.Reference.load(tmp_path))
    order = torch.randperm(6000, generator=torch.Generator().manual_seed(0))
    with pytest.raises(hf.HoldfairError, match=r"row \d+ was row \d+ then"):
        guide.loader((rows[0][order], rows[1][order]), 20)
    assert "marks" not in reference.to_dict()


def test_rows_that_are_only_augmented_or_rescaled_are_accepted(measured):
    class Augmented(torch.utils.data.TensorDataset):
        def __getitem__(self, row):
            inputs, target = super().__getitem__(row)
            return inputs.flip(0) if torch.rand(()) < 0.5 else inputs, target

    (inputs, targets), guide = measured[0], hf.RhoLoss(measured[1])
    before = torch.get_rng_state()
    for rows in Augmented(inputs, targets), (2 * inputs, targets), copy.deepcopy(measured[0]):
        assert len(guide.loader(rows, 20)) == 300
    assert torch.equal(torch.get_rng_state(), before)


def test_a_holdout_with_its_columns_in_another_order_is_refused():
    inputs = pd.DataFrame(X.numpy(), columns=list("abcd"))
    guide = hf.Reweight((inputs[list("bacd")], ROWS[1]))
    with pytest.raises(hf.HoldfairError, match="in another order"):
        guide.loader((inputs, ROWS[1]), 8)
    assert len(guide.loader((inputs[list("bacd")], ROWS[1]), 8)) == 6


def test_quotas_for_groups_named_like_the_classes_are_not_given_to_the_classes():
    groups = {"groups": (np.arange(48) < 6) * 1, "holdout_groups": np.arange(48) % 2}
    reference = hf.fit_reference(Net, ROWS, ROWS, steps=2, repair="quotas", **groups)
    with pytest.raises(hf.HoldfairError, match="sets quotas"):
        hf.RhoLoss(reference)
    by_class = hf.fit_reference(Net, ROWS, ROWS, steps=2, repair="quotas")
    assert hf.RhoLoss(by_class).state_dict()["quotas.picked"].shape == (2,)


def test_a_pooled_holdout_counts_for_its_share_though_that_is_under_a_row():
    def loss_fn(_, data):
        return data[0][:, 0]

    guide = Pooled(hf.Holdout.of((torch.ones(5, 4), ROWS[1][:5])), 0.004, loss_fn=loss_fn)
    batch = next(iter(guide.loader((torch.zeros(48, 4), ROWS[1]), 32)))
    assert guide.loss(Net(), batch).item() == pytest.approx(0.004)
