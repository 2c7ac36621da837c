"""The race's plain peer, as a whole script: `python -m benchmarks.speed.peer FOLDER SIDE SEED`.

It shares only the pretrained encoder with holdfair, and runs it at the same precision. The head's
settings are the best of six on validation rows. It leaves its guesses in FOLDER/guesses.npy.
"""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from holdfair.core.devices import autocast, best_device
from holdfair.core.settings import DEFAULT_ENCODER
from holdfair.guided.networks import Standardise
from holdfair.model.encoders.images import load_encoder

DEVICE = best_device()
EPOCHS, BATCH, WIDTH, DROPOUT, SMOOTHING = 10, 256, 512, 0.3, 0.3


@torch.no_grad()
def features_of(table, encoder):
    pixels = np.stack([np.asarray(Image.open(io.BytesIO(cell["bytes"]))) for cell in table["img"]])
    batches = torch.from_numpy(pixels).to(DEVICE).permute(0, 3, 1, 2).split(64)
    with autocast(DEVICE, "auto"):
        return torch.cat([encoder(batch / 127.5 - 1).float() for batch in batches])


def trained_head(features, labels):
    """With label smoothing, dropout, a rate that rises and falls, and weight averaging."""
    head = nn.Sequential(
        Standardise(features),
        nn.Dropout(DROPOUT),
        nn.Linear(features.shape[1], WIDTH),
        nn.ReLU(),
        nn.Dropout(DROPOUT),
        nn.Linear(WIDTH, int(labels.max()) + 1),
    ).to(DEVICE)
    batches = torch.cat([torch.randperm(len(labels)) for _ in range(EPOCHS)]).split(BATCH)
    optimiser = torch.optim.AdamW(head.parameters(), 2e-3, weight_decay=0.3, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 0.1, (len(batches) - step) / 0.9) / len(batches)
    )
    average = AveragedModel(head, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    for rows in batches:
        with autocast(DEVICE, "auto"):
            loss = F.cross_entropy(head(features[rows]), labels[rows], label_smoothing=SMOOTHING)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        average.update_parameters(head)
    return average.eval()


def main(folder, side, seed):
    torch.manual_seed(seed)
    encoder = load_encoder(DEFAULT_ENCODER).eval().to(DEVICE)
    encoder.sides = side, side
    train = pd.concat([pd.read_parquet(folder / f"{n}.parquet") for n in ("train", "holdout")])
    labels = torch.tensor(train["label"].to_numpy(), device=DEVICE)
    head = trained_head(features_of(train, encoder), labels)
    logits = head(features_of(pd.read_parquet(folder / "test.parquet"), encoder))
    np.save(folder / "guesses.npy", logits.argmax(dim=1).cpu().numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
