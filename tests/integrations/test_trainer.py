import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from datasets import ClassLabel, Dataset

import holdfair as hf
from holdfair.guided import ddp_group
from holdfair.integrations.transformers import GuidedTrainer, metrics_by_group, sequence_loss
from holdfair.model.encoders.images import load_encoder


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    tokens = [rng.integers(2, 50, rng.integers(3, 9)).tolist() for _ in range(32)]
    masks = [[1] * len(each) for each in tokens]
    return Dataset.from_dict(
        {
            "input_ids": tokens,
            "attention_mask": masks,
            "label": [0, 1, 1, 0] * 8,
            "note": ["x"] * 32,
        }
    )


@pytest.fixture(params=["classifier", "language model"])
def task(request, tiny_models, rows):
    """The model, its collator, its loss and the rows."""
    folder = tiny_models["bert" if request.param == "classifier" else "gpt2"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if request.param == "classifier":
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        return model, transformers.DataCollatorWithPadding(tokenizer), {}, rows
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    return model, collator, {"loss_fn": sequence_loss}, rows.remove_columns("label")


@pytest.fixture(autouse=True)
def rows_in_order(monkeypatch):
    """transformers 4 has no setting for this."""
    sampler = torch.utils.data.SequentialSampler
    monkeypatch.setattr(transformers.Trainer, "_get_train_sampler", lambda _, rows: sampler(rows))


def arguments(**changes):
    return transformers.TrainingArguments(
        "out",
        **{
            "per_device_train_batch_size": 8,
            "num_train_epochs": 2,
            "optim": "sgd",
            "learning_rate": 0.1,
            "lr_scheduler_type": "constant",
            "max_grad_norm": 0,
            "logging_steps": 1,
            "save_strategy": "epoch",
            "disable_tqdm": True,
            "use_cpu": True,
        }
        | changes,
    )


@pytest.mark.parametrize(("accumulated", "scoring"), [(1, "exact"), (4, "exact"), (2, "lazy")])
def test_picks_and_updates_equal_the_plain_loops(
    task, make_guide, plain_loop, accumulated, scoring
):
    model, collator, loss, rows = task
    ours, theirs = (make_guide(32, scoring=scoring, **loss) for _ in range(2))
    loader = theirs.loader(rows.remove_columns("note"), 8, shuffle=False, collate_fn=collator)
    expected = plain_loop(model, theirs, loader, accumulated)
    settings = arguments(gradient_accumulation_steps=accumulated)
    trainer = GuidedTrainer(model, settings, collator, rows, guide=ours)
    trainer.train()
    assert ours.tally.by_row().tolist() == theirs.tally.by_row().tolist()
    torch.testing.assert_close(model.state_dict(), expected.state_dict())
    assert theirs.tally.scalars().items() <= trainer.state.log_history[-2].items()

    steps, unguided = ours.tally.steps, transformers.Trainer(model, settings, collator)
    assert trainer.evaluate(rows)["eval_loss"] == pytest.approx(
        unguided.evaluate(rows)["eval_loss"]
    )
    assert ours.tally.steps == steps


@pytest.mark.parametrize("task", ["classifier"], indirect=True)
def test_a_checkpoint_restores_the_guide_and_groups_reach_the_log(task, make_guide):
    model, collator, _, rows = task
    whole, resumed = (make_guide(32, scoring="lazy") for _ in range(2))
    GuidedTrainer(copy.deepcopy(model), arguments(), collator, rows, guide=whole).train()
    measure = metrics_by_group(whole.tally.attributes)
    trainer = GuidedTrainer(
        model, arguments(), collator, rows, guide=resumed, compute_metrics=measure
    )
    trainer.train("out/checkpoint-4")
    assert resumed.tally.by_row().tolist() == whole.tally.by_row().tolist()
    right = trainer.predict(rows).predictions.argmax(axis=1) == 1
    assert trainer.evaluate(rows)["eval_tpr/side/right"] == right[1::4].mean()


@pytest.mark.parametrize("task", ["language model"], indirect=True)
def test_a_sequences_loss_is_the_models_own_whatever_the_padding(task):
    model, collator, _, rows = task
    rows = list(rows.remove_columns("note"))[:4]
    alone = [model(**collator([row])).loss.item() for row in rows]
    assert sequence_loss(model, collator(rows)).tolist() == pytest.approx(alone, rel=1e-5)


@pytest.mark.parametrize("task", ["classifier"], indirect=True)
def test_padded_dicts_can_be_vetted(task):
    model, collator, _, rows = task
    rows = rows.remove_columns("note")
    train = rows.select(np.arange(48) % 32)
    reference = hf.fit_reference(
        lambda: copy.deepcopy(model), train, rows, collate_fn=collator, repair="vetted", steps=4
    )
    assert reference.repair["applied"] == "vetted"
    assert reference.labels.tolist() == list(train["label"])


def test_a_sentence_encoder_reads_a_data_set_once(tiny_models, monkeypatch):
    words = np.random.default_rng(0).choice(["dull", "awful", "superb", "clever"], 200)
    rows = Dataset.from_dict(
        {
            "review": [f"the film was {word}" for word in words],
            "y": np.isin(words, ["superb", "clever"]) * 1,
        }
    ).cast_column("y", ClassLabel(names=["bad", "good"]))
    options = {"label": "y", "text": "review", "encoder": str(tiny_models["bert"]), "steps": 30}
    run = hf.train_model(rows, test=rows, out="run", guide="uniform", **options)
    monkeypatch.setattr("holdfair.model.encoders.features.MOST_UNCACHED", 0)
    monkeypatch.setattr(transformers.BertModel, "forward", lambda *_, **__: pytest.fail("again"))
    expected = pd.Series(words).isin(["superb", "clever"]).map({True: "good", False: "bad"})
    assert hf.predict(run, rows)["prediction"].tolist() == expected.tolist()


def test_an_encoder_saved_in_half_precision_runs_in_full():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).bfloat16().save_pretrained("half")
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path("half/preprocessor_config.json").write_text(json.dumps(scaling))
    assert load_encoder("half")(torch.zeros(2, 3, 8, 8)).dtype == torch.float32


@pytest.mark.parametrize("task", ["classifier"], indirect=True)
def test_the_trainers_data_parallel_wrapper_is_seen_through(task):
    model, collator, _, rows = task
    rows = rows.remove_columns("note")
    guides = [hf.Reweight(hf.Holdout.of(rows, collate_fn=collator)) for _ in range(2)]
    batch = next(iter(guides[0].loader(rows, 8, collate_fn=collator)))
    wrapped = torch.nn.DataParallel(model)
    assert ddp_group.unwrapped(wrapped) is model
    torch.testing.assert_close(guides[0].loss(wrapped, batch), guides[1].loss(model, batch))
