import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from diffusers import DiffusionPipeline
from PIL import Image

from holdfair.core.files import cache_folder
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.generation.extractors import load_extractor
from holdfair.generation.unet import Denoising, build_scheduler, generate
from holdfair.guided.feeds import SplitFeed
from holdfair.io.pixels import ImageShape, to_bytes

TINY = ["--model=unet", "--width=8", "--precision=float32"]
TINY += ["--attribute-steps=60", "--sampling-steps=10"]
BRIEF = [*TINY, "--steps", 5, "--samples", 40]


@pytest.fixture
def bars(tmp_path, make_bars, write_images):
    def flags(holdout=(50, 50), train=(100, 100)):
        words = ["--group", "bar"]
        for seed, (name, counts) in enumerate(
            {"train": train, "holdout": holdout, "test": (150, 150)}.items()
        ):
            images, directions = make_bars(*counts, seed)
            words += [
                f"--{name}",
                write_images(tmp_path / f"{name}.parquet", images, bar=directions),
            ]
        return words

    return flags


def read_samples(folder):
    return np.stack([Image.open(path) for path in sorted(folder.glob("*.png"))])


def share_across(images):
    """Read exactly: a bar across makes one row bright, and a bar down one column."""
    return np.mean(images.mean(axis=2).max(axis=1) > images.mean(axis=1).max(axis=1))


@pytest.mark.parametrize(("guide", "share"), [("fairgen", 0.9), ("fairgen", 0.1), ("tiw", 0.8)])
@pytest.mark.slow
def test_generated_shares_follow_the_holdout(cli, bars, tmp_path, guide, share):
    data = bars(holdout=(round(1000 * share), round(1000 - 1000 * share)), train=(1000, 1000))
    settings = [
        "--guide",
        guide,
        "--no-match-groups",
        "--repair",
        "none",
        "--steps",
        600,
        "--learning-rate",
        0.01,
        "--reference-steps",
        1500 if guide == "tiw" else 500,
    ]
    cli("train", *data, *TINY, *settings, "--out", tmp_path / "run")
    cli("sample", tmp_path / "run", "--count", 1000, "--out", tmp_path / "samples")
    exact = share_across(read_samples(tmp_path / "samples"))
    assert exact == pytest.approx(share, abs=0.05)
    reported = json.loads((tmp_path / "run/metrics.json").read_text())["groups"][0]
    assert reported["share"]["value"] == pytest.approx(exact, abs=0.04)


@pytest.mark.parametrize("label", [[], ["--label", "bar"]], ids=["unconditional", "conditional"])
def test_a_run_loads_as_a_diffusers_pipeline_that_draws_what_we_do(cli, bars, tmp_path, label):
    cli(
        "train",
        *bars(holdout=(75, 25)),
        *BRIEF,
        *label,
        "--repair",
        "none",
        "--out",
        tmp_path / "run",
    )
    cli("sample", tmp_path / "run", "--count", 100, "--out", tmp_path / "samples")
    table = pd.read_csv(tmp_path / "samples/samples.csv")
    classes = {"class_labels": (table["label"] == "down").astype(int).tolist()} if label else {}
    if label:
        assert np.mean(table["label"] == "across") == pytest.approx(0.75, abs=0.1)

    generator = torch.Generator().manual_seed(derive(0, Stream.SAMPLES))
    pipeline = DiffusionPipeline.from_pretrained(tmp_path / "run")
    theirs = pipeline(batch_size=100, generator=generator, num_inference_steps=10, **classes).images
    np.testing.assert_allclose(np.stack(theirs), read_samples(tmp_path / "samples"), atol=1)


@pytest.mark.charts
def test_sampling_is_seeded_and_keeps_what_a_folder_holds(cli, bars, tmp_path):
    run = tmp_path / "run"
    cli("train", *bars(), *BRIEF, "--label", "bar", "--out", run)
    for name, flags in {"few": [3], "more": [7], "other": [3, "--seed", 1]}.items():
        cli("sample", run, "--class", "down", "--count", *flags, "--out", tmp_path / name)
    few, more, other = (
        read_samples(tmp_path / name).astype(int) for name in ("few", "more", "other")
    )
    assert np.abs(few - more[:3]).max() <= 1 < np.abs(few - other).max()
    again = cli("sample", run, "--class", "down", "--count", 3, "--out", tmp_path / "few")
    assert "already holds these images" in again.stderr
    assert (
        "its samples is 3, not 1"
        in cli("sample", run, "--count", 1, "--out", tmp_path / "few", status=2).stderr
    )
    assert (
        "Did you mean 'down'"
        in cli(
            "sample", run, "--count", 1, "--class", "dwn", "--out", tmp_path / "x", status=2
        ).stderr
    )
    assert (
        "holdfair sample"
        in cli(
            "predict", run, tmp_path / "test.parquet", "--out", tmp_path / "p.csv", status=2
        ).stderr
    )


class GaussianDenoiser(torch.nn.Module):
    """The exact velocity for pixels drawn from N(0.2, 0.2²)."""

    def __init__(self, settings):
        super().__init__()
        self.kept = build_scheduler(settings).alphas_cumprod
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, noisy, level, class_labels):
        kept = self.kept[level].view(-1, 1, 1, 1)
        clean = 0.2 + kept.sqrt() * 0.04 / (kept * 0.04 + 1 - kept) * (noisy - kept.sqrt() * 0.2)
        return SimpleNamespace(sample=(kept.sqrt() * noisy - clean) / (1 - kept).sqrt())


@pytest.mark.parametrize("schedule", ["cosine", "linear", "geometric"])
@pytest.mark.parametrize(
    ("solver", "steps", "temperature"),
    [("dpm", 50, 1), ("dpm", 50, 0.5), ("ddpm", 500, 1), ("ddpm", 500, 0.5)],
)
def test_samplers_recover_a_known_distribution(schedule, solver, steps, temperature, tmp_path):
    settings = Settings(
        noise_schedule=schedule,
        solver=solver,
        sampling_steps=steps,
        temperature=temperature,
        samples=100,
    )
    (images,) = generate(GaussianDenoiser(settings), ImageShape(8, 1), None, settings, tmp_path)
    pixels = images / 127.5 - 1
    assert pixels.mean() == pytest.approx(0.2, abs=0.01)
    assert pixels.std() == pytest.approx(0.2 * temperature, rel=0.08)


def test_the_geometric_schedule_multiplies_the_noise_by_a_constant():
    kept = build_scheduler(Settings(noise_schedule="geometric")).alphas_cumprod.double()
    sigmas = ((1 - kept) / kept).sqrt().numpy()
    np.testing.assert_allclose(sigmas, np.geomspace(0.01, 50, 1000), rtol=0.01)


def test_the_loss_uses_diffusers_own_noising():
    from diffusers import DDPMScheduler

    scheduler, images = DDPMScheduler(), torch.randn(5, 3, 4, 4)
    noised = Denoising(scheduler.alphas_cumprod).noise((images,))
    noise = (noised.noisy - noised.signal * images) / noised.spread
    torch.testing.assert_close(noised.noisy, scheduler.add_noise(images, noise, noised.level))
    torch.testing.assert_close(
        noised.velocity, scheduler.get_velocity(images, noise, noised.level), atol=1e-3, rtol=0
    )


def test_pixels_come_from_a_declared_range():
    assert to_bytes(np.array([-1.0, 0.0, 1.0]), -1, 1).tolist() == [0, 128, 255]
    assert to_bytes(np.array([0.0, 1.0]), -1, 1).tolist() == [128, 255]


def test_real_statistics_are_cached_and_never_taken_from_another_resize(make_bars):
    def real(side):
        images, ids = (
            make_bars(10, 10, 0)[0].repeat(side // 8, 1).repeat(side // 8, 2),
            np.arange(20),
        )
        split = Split(images[..., None], ids, ids.astype("u8"), None, (), pd.DataFrame(index=ids))
        feed = SplitFeed(split, torch.device("cpu"))
        return load_extractor("patches", feed).real_features(feed)

    first = real(8)
    (small,) = cache_folder("real").glob("*.npy")
    written = small.stat().st_mtime_ns
    np.testing.assert_array_equal(real(8), first)
    assert small.stat().st_mtime_ns == written
    real(16)
    (large,) = set(cache_folder("real").glob("*.npy")) - {small}
    shutil.copy(large, small)
    np.testing.assert_array_equal(real(8), first)


def test_imagenet_inception_gives_timms_own_features(tmp_path):
    """On weights that timm saved, with the auxiliary head that the published ones have."""
    timm = pytest.importorskip("timm")
    torch.manual_seed(0)
    network = timm.create_model("inception_v3.tv_in1k", aux_logits=True)
    pixels = torch.randint(256, (2, 299, 299, 3), dtype=torch.uint8)
    scaling = timm.data.resolve_model_data_config(network) | {"crop_pct": 1}
    prepare = timm.data.create_transform(**scaling)
    inputs = torch.stack([prepare(Image.fromarray(each.numpy())) for each in pixels])
    with torch.no_grad():
        wanted = network.eval().forward_head(network.forward_features(inputs)[0], pre_logits=True)
    timm.models._hub.save_for_hf(network, folder := tmp_path / "saved", safe_serialization=True)

    ids = np.arange(2)
    split = Split(pixels.numpy(), ids, ids.astype("u8"), None, (), pd.DataFrame(index=ids))
    extractor = load_extractor(str(folder), feed := SplitFeed(split, torch.device("cpu")))
    assert extractor.distance_name == "FD (saved)"
    np.testing.assert_allclose(extractor.features(feed), wanted, atol=1e-4 * float(wanted.max()))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--guide", "rho-loss"], "cannot train a generator"),
        (["--model", "cnn", "--label", "bar", "--guide", "tiw"], "cannot train a classifier"),
        (["--extractor", "inception"], "pip install '.[fid]'"),
        (["--width", 12], "multiple of 8"),
    ],
)
def test_what_cannot_work_is_refused_before_training(
    cli, bars, tmp_path, monkeypatch, flags, cause
):
    monkeypatch.setitem(sys.modules, "torch_fidelity", None)
    model = [] if "--model" in flags else ["--model", "unet"]
    words = "train", *bars(), *model, "--steps", 5, *flags, "--out", tmp_path / "run"
    assert cause in cli(*words, status=2).stderr


def test_a_table_cannot_be_generated(cli, tables, tmp_path):
    assert "have none" in cli("train", *tables, *BRIEF, "--out", tmp_path / "run", status=2).stderr


def test_samples_are_set_against_the_target_that_was_given(cli, bars, tmp_path):
    (target := tmp_path / "target.json").write_text('{"across": 4, "down": 1}')
    cli("train", *bars(), *BRIEF, "--target", target, "--out", tmp_path / "run")
    groups = json.loads((tmp_path / "run/metrics.json").read_text())["groups"]
    assert [group["target_share"] for group in groups] == pytest.approx([0.8, 0.2])


@pytest.mark.charts
def test_a_report_pictures_the_kinds_that_the_holdout_lacks(cli, bars, tmp_path):
    data = bars(holdout=(390, 10), train=(300, 300))
    flags = "--no-match-groups", "--train-on-holdout", "--out", tmp_path / "run"
    assert "the holdout is short of" in " ".join(cli("train", *data, *BRIEF, *flags).stdout.split())
    sheet = np.pad(Image.open(tmp_path / "run/kinds.png"), (0, 1))
    images = sheet.reshape(-1, 9, 8, 9).swapaxes(1, 2).reshape(-1, 9, 9)[:, :8, :8]
    assert share_across(images) == 0
    assert "What they look like" in (tmp_path / "run/report.html").read_text()
