"""Guides on causal language models, in the set-ups that people fine-tune them in."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from datasets import Dataset

import holdfair as hf
from holdfair.integrations.transformers import GuidedTrainer, sequence_loss

peft = pytest.importorskip("peft")

SMALL = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL |= {"num_key_value_heads": 2, "intermediate_size": 16}
GROUPS = ["a", "b"] * 24
PLAIN_SGD = {"optim": "sgd", "learning_rate": 0.1, "lr_scheduler_type": "constant"}
PLAIN_SGD |= {"max_grad_norm": 0, "num_train_epochs": 1, "save_strategy": "no", "use_cpu": True}
PLAIN_SGD |= {"disable_tqdm": True, "report_to": "none", "per_device_train_batch_size": 8}


def llama(**changes):
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL | changes))


def mixture(**options):
    torch.manual_seed(0)
    experts = {
        "num_local_experts": 4,
        "router_aux_loss_coef": 0.5,
        "experts_implementation": "eager",
    }
    return transformers.MixtralForCausalLM(
        transformers.MixtralConfig(**SMALL, **experts, **options)
    )


def texts(count, seed=0):
    """Each has a prompt of two tokens, which is masked."""
    rng = np.random.default_rng(seed)
    tokens = [rng.integers(2, 50, rng.integers(5, 12)).tolist() for _ in range(count)]
    return [{"input_ids": ids, "labels": [-100, -100, *ids[2:]]} for ids in tokens]


def masked(row):
    return row | {"labels": [-100] * len(row["labels"])}


def padded(rows, side="right"):
    def column(name, filler):
        each = [torch.tensor(row.get(name, [1] * len(row["labels"]))) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(each, True, filler, side)

    fillers = {"input_ids": 0, "labels": -100, "attention_mask": 0}
    return {name: column(name, filler) for name, filler in fillers.items()}


def arguments(**changes):
    return transformers.TrainingArguments("out", **PLAIN_SGD | changes)


def fitted(fit=hf.fit_token_reference, train=None, **options):
    options |= {"loss_fn": sequence_loss} if fit is hf.fit_reference else {}
    briefly = {"collate_fn": padded, "steps": 2, "learning_rate": 0.05}
    return fit(llama, train or texts(48), texts(16, seed=1), **briefly | options)


@pytest.fixture(scope="module")
def by_row():
    return fitted(hf.fit_reference)


@pytest.fixture(scope="module")
def by_token():
    return fitted()


def weights_after(guide, model, rows=None, **changes):
    GuidedTrainer(model, arguments(**changes), padded, rows or texts(48), guide=guide).train()
    return model.state_dict()


@pytest.mark.parametrize("scoring", ["exact", "lazy"])
@pytest.mark.parametrize("size", [1, 2])
def test_small_batches_select_and_train_as_the_whole_step_would(by_row, scoring, size):
    guides = [hf.RhoLoss(by_row, 0.1, scoring=scoring, loss_fn=sequence_loss) for _ in range(2)]
    whole = weights_after(guides[0], llama(), per_device_train_batch_size=8)
    accumulated = weights_after(
        guides[1], llama(), per_device_train_batch_size=size, gradient_accumulation_steps=8 // size
    )
    assert guides[1].tally.by_row().sum() == 6
    assert guides[1].tally.by_row().tolist() == guides[0].tally.by_row().tolist()
    torch.testing.assert_close(accumulated, whole)


def test_several_rows_of_a_step_are_averaged_and_a_step_too_small_is_refused(by_row):
    guides = [hf.RhoLoss(by_row, 0.25, loss_fn=sequence_loss) for _ in range(2)]
    singly = {"per_device_train_batch_size": 1}
    accumulated = weights_after(guides[0], llama(), gradient_accumulation_steps=20, **singly)
    whole = weights_after(guides[1], llama(), per_device_train_batch_size=20)
    torch.testing.assert_close(accumulated, whole)
    with pytest.raises(hf.HoldfairError, match="gradient_accumulation_steps"):
        GuidedTrainer(llama(), arguments(**singly), padded, texts(48), guide=guides[0])


def test_a_reference_for_other_rows_is_refused_before_training(by_row, by_token):
    rows = Dataset.from_list(texts(48))
    stream = [token for row in rows for token in row["input_ids"]]
    packed = Dataset.from_dict({"input_ids": np.reshape(stream[: 48 * 7], (48, 7))})
    others = {"made for 48 rows": rows.select(range(32)), "was row": rows.shuffle(seed=0)}
    for guide in hf.RhoLoss(by_row, 0.5, loss_fn=sequence_loss), hf.Rho1(by_token):
        for complaint, other in (others | {"other tokens": packed}).items():
            with pytest.raises(hf.HoldfairError, match=complaint):
                GuidedTrainer(llama(), arguments(), padded, other, guide=guide)
        cut = [{name: row[name][:6] for name in row} for row in rows]
        trainer = GuidedTrainer(llama(), arguments(), padded, cut, guide=guide)
        trainer.train()
        trainer.train_dataset = others["was row"]
        with pytest.raises(hf.HoldfairError, match="was row"):
            trainer.train()


@pytest.mark.parametrize("scoring", ["exact", "lazy"])
def test_rows_with_every_token_masked_are_never_selected(scoring):
    """Their reducible loss of 0 is above that of the real rows, which are all past learning."""
    rows = [masked(row) if place % 4 else row for place, row in enumerate(texts(16))]
    reference = hf.Reference.from_losses([9.0, 0, 0, 0] * 4)
    guide = hf.RhoLoss(reference, 0.25, scoring=scoring, loss_fn=sequence_loss)
    model, loader = llama(), guide.loader(rows, 16, collate_fn=padded)
    losses = [guide.loss(model, batch).item() for _ in range(6) for batch in loader]
    assert np.flatnonzero(guide.tally.by_row()).tolist() == [0, 4, 8, 12]
    assert losses[-1] == pytest.approx(sequence_loss(model, padded(rows[::4])).mean().item())


def test_rows_may_keep_their_text_in_fit_reference(by_row):
    def strict(rows):
        assert "text" not in rows[0]  # as a tokenizer's padding demands
        return padded(rows)

    annotated = [row | {"text": "a b"} for row in texts(48)]
    reference = fitted(hf.fit_reference, annotated, collate_fn=strict)
    assert reference.values.tolist() == by_row.values.tolist()


def test_a_holdout_with_every_token_masked_is_refused():
    blank = [masked(row) for row in texts(40)]
    with pytest.raises(hf.HoldfairError, match="nothing to learn from"):
        hf.fit_reference(llama, texts(8), blank, loss_fn=sequence_loss, collate_fn=padded)
    with pytest.raises(hf.HoldfairError, match="nothing to learn from"):
        hf.Holdout.of(blank, collate_fn=padded)
    assert len(hf.Holdout.of(blank + texts(1), collate_fn=padded).weights) == 41


@pytest.mark.parametrize("kind", ["mixture", "prompt tuning", "prefix tuning"])
def test_a_sequences_loss_and_gradient_are_the_models_own(kind):
    tuning = peft.PromptTuningConfig if kind == "prompt tuning" else peft.PrefixTuningConfig
    model = peft.get_peft_model(llama(), tuning(task_type="CAUSAL_LM", num_virtual_tokens=3))
    model = mixture(output_router_logits=True) if kind == "mixture" else model
    batch, weights = padded(texts(1)), [each for each in model.parameters() if each.requires_grad]
    ours, own = sequence_loss(model, batch)[0], model(**batch).loss
    torch.testing.assert_close(ours, own)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (ours, own)))


@pytest.mark.parametrize("name", ["rho-loss", "rho-1", "reweight", "forml"])
def test_gradient_checkpointing_changes_nothing_under_lora(name, by_row, by_token):
    held, loss = hf.Holdout.of(texts(48, 1), GROUPS, collate_fn=padded), {"loss_fn": sequence_loss}
    make_guide = {
        "rho-loss": lambda: hf.RhoLoss(by_row, 0.5, **loss),
        "rho-1": lambda: hf.Rho1(by_token),
        "reweight": lambda: hf.Reweight(held, **loss),
        "forml": lambda: hf.Forml(held, GROUPS, **loss),
    }[name]

    def adapted():
        model = llama(num_hidden_layers=2)
        return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=2))

    options = {"max_steps": 2, "gradient_checkpointing_kwargs": {"use_reentrant": False}}
    plain, checkpointed = (
        weights_after(make_guide(), adapted(), gradient_checkpointing=choice, **options)
        for choice in (False, True)
    )
    assert all(plain[key].any() for key in plain if "lora_B" in key)
    torch.testing.assert_close(checkpointed, plain)


@pytest.fixture
def sft(tiny_models, monkeypatch):
    monkeypatch.setenv("CI", "1")  # or TRL reports each trainer to its makers
    trl = pytest.importorskip("trl")
    from holdfair.integrations.trl import GuidedSFTTrainer

    def make(model, guide, **changes):
        if lacking := changes.keys() - trl.SFTConfig.__dataclass_fields__.keys():
            pytest.skip(f"this TRL has no {lacking}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_models["gpt2"], eos_token="?")
        config = trl.SFTConfig("out", **PLAIN_SGD | {"bf16": False} | changes)
        given = {"train_dataset": Dataset.from_list(texts(48)), "processing_class": tokenizer}
        return GuidedSFTTrainer(model, config, guide=guide, **given)

    return make


@pytest.mark.parametrize("name", ["rows", "rows one at a time", "tokens", "mixture"])
def test_trls_trainer_trains_as_the_trainer_does(sft, name, by_row, by_token):
    guides = [
        hf.Rho1(by_token) if name == "tokens" else hf.RhoLoss(by_row, 0.25, loss_fn=sequence_loss)
        for _ in range(2)
    ]
    singly = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 8}
    models = (mixture(), mixture(output_router_logits=True)) if name == "mixture" else None
    ours, theirs = models or (llama(), llama())
    changes = {"rows one at a time": singly, "mixture": {"router_aux_loss_coef": 0.25}}
    theirs.router_aux_loss_coef = 0.25
    sft(ours, guides[0], **changes.get(name, {})).train()
    torch.testing.assert_close(ours.state_dict(), weights_after(guides[1], theirs))


@pytest.mark.parametrize("option", ["packing", "padding_free", "shuffle_dataset"])
def test_trls_options_that_move_rows_are_refused(sft, option, by_token):
    unlimited = {"max_length": None} if option == "padding_free" else {}
    with pytest.raises(hf.HoldfairError, match=f"Set `{option}=False`"):
        sft(llama(), hf.Rho1(by_token), **{option: True}, **unlimited)


def token_by_token(model, row):
    ids = torch.tensor(row["input_ids"])
    return F.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")


@pytest.mark.parametrize("side", ["left", "right"])
def test_selecting_tokens_equals_a_plain_version(side):
    """At a learning rate of 0 the reference is the model that it starts as."""
    rows, teacher, ours = texts(48), llama(), llama()
    torch.nn.init.normal_(ours.lm_head.weight)
    plain, guide = copy.deepcopy(ours), hf.Rho1(fitted(learning_rate=0), groups=GROUPS)
    optimisers = [torch.optim.SGD(model.parameters(), 0.1) for model in (ours, plain)]
    kept = np.zeros(48)
    for batch in guide.loader(rows, 8, collate_fn=lambda some: padded(some, side)):
        guide.loss(ours, batch).backward()

        ids = batch.rows.tolist()
        losses = torch.cat([token_by_token(plain, rows[row])[1:] for row in ids])
        floors = torch.cat([token_by_token(teacher, rows[row])[1:] for row in ids])
        best = (losses - floors).topk(round(0.6 * len(losses))).indices
        losses[best].mean().backward()

        owners = np.repeat(ids, [len(rows[row]["labels"]) - 2 for row in ids])
        kept += np.bincount(owners[best], 1 / np.bincount(owners)[owners[best]], 48)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)
    assert guide.tally.by_row() == pytest.approx(kept)
    assert guide.tally.by_group()["picks"].tolist() == pytest.approx(kept.reshape(-1, 2).sum(0))


@pytest.mark.parametrize(("repair", "least"), [("none", 0), ("quotas", 0.5), ("auto", 0.3)])
def test_a_repair_keeps_tokens_of_a_group_that_the_reference_cannot_predict(repair, least):
    rows = [{name: row[name][:5] for name in row} for row in texts(48)]
    reference = fitted(train=rows, repair=repair, groups=GROUPS, holdout_groups=["a"] * 16)
    reference.tokens.losses.reshape(48, 5)[1::2] += 100
    guide = hf.Rho1(reference, 0.5, groups=GROUPS)
    guide.loss(llama(), next(iter(guide.loader(rows, 48, collate_fn=padded))))
    kept = guide.tally.by_row().reshape(-1, 2).mean(axis=0)
    assert kept == pytest.approx([1 - least, least], abs=1 / 72)
    if least:
        with pytest.raises(hf.HoldfairError, match="same `groups`"):
            hf.Rho1(reference)


def test_borrowing_teaches_the_reference_an_absent_group_and_not_junk():
    def counting(start, junk=False):
        ids = np.random.default_rng(start).integers(2, 50, 8) if junk else start + np.arange(8)
        return {"input_ids": ids.tolist(), "labels": ids.tolist()}

    train = [
        counting(100 + row, True) if row % 8 < 2 else counting(2 + 20 * (row % 2))
        for row in range(48)
    ]
    options = {"groups": GROUPS, "holdout_groups": ["a"] * 8, "collate_fn": padded, "steps": 30}
    plain, repaired = (
        hf.fit_token_reference(
            llama, train, [counting(2)] * 8, repair=name, learning_rate=0.03, **options
        )
        for name in ("none", "auto")
    )
    assert plain.values[3] > 3 > 1 > repaired.values[3]
    assert repaired.values[np.arange(48) % 8 < 2].min() > 3
    assert repaired.repair["applied"] == "vetted"


def test_a_stored_token_reference_is_reused_and_knows_each_token(by_token):
    annotated = Dataset.from_list([row | {"text": "a b", "source": 3} for row in texts(48)])
    first, loaded = (fitted(train=rows, path="tokens.parquet") for rows in (annotated, texts(48)))
    assert loaded.details["seconds"] == first.details["seconds"]
    torch.testing.assert_close(vars(loaded.tokens), vars(by_token.tokens), rtol=0, atol=0)
    rows = texts(48)
    rows[5]["input_ids"][4] += 1
    guide = hf.Rho1(loaded)
    with pytest.raises(hf.HoldfairError, match="row 5 had other tokens"):
        guide.loss(llama(), next(iter(guide.loader(rows, 8, False, collate_fn=padded))))
    joining = transformers.DataCollatorWithFlattening()
    with pytest.raises(hf.HoldfairError, match="joined 8 rows into 1"):
        guide.loss(llama(), next(iter(guide.loader(rows, 8, collate_fn=joining))))
    with pytest.raises(hf.HoldfairError, match="fit_token_reference"):
        hf.Rho1(hf.Reference.from_losses([1.0]))


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_tokens_are_selected_on_a_device_without_waiting(kind, monkeypatch):
    class Bigram(torch.nn.Embedding):
        def forward(self, input_ids, attention_mask):
            return transformers.modeling_outputs.CausalLMOutput(logits=super().forward(input_ids))

    monkeypatch.setattr("holdfair.guided.guides.base._CHECKED_BATCHES", 0)
    monkeypatch.delenv("HOLDFAIR_DEVICE", raising=False)
    pretend = runpy.run_path(Path(__file__).parents[1] / "pretend_device.py")["pretend"]
    options = {"groups": GROUPS, "holdout_groups": GROUPS, "collate_fn": padded, "steps": 1}
    with pretend(kind) as device:
        reference = hf.fit_token_reference(
            lambda: Bigram(50, 50), texts(48), texts(48, 1), repair="auto", **options
        )
        guide, model = hf.Rho1(reference, groups=GROUPS), Bigram(50, 50).to(kind)
        device.waits.clear()
        for batch in guide.loader(texts(48), 16, collate_fn=padded):
            guide.loss(model, batch).backward()
        assert not [where for where in device.waits if kind == "cuda" or "upload" not in where]
        assert guide.tally.by_row().mean() == pytest.approx(0.6, abs=0.05)
