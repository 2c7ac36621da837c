"""FairGen in a diffusers loop. A fifth of the training digits are ones, and half the holdout."""

import sys

import torch
from accelerate import Accelerator
from diffusers import DDPMScheduler, UNet2DModel
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

import holdfair
from holdfair.integrations.diffusers import denoising_loss

epochs = int(sys.argv[1]) if len(sys.argv) > 1 else 40
# The digits come writer by writer. Unshuffled, the two sets would differ in handwriting too.
pixels, digits = shuffle(*load_digits(n_class=2, return_X_y=True), random_state=0)
images = torch.tensor(pixels / 8 - 1).float().view(-1, 1, 8, 8)
zeros, ones = (torch.tensor(digits == digit).nonzero()[:, 0] for digit in (0, 1))
train, holdout = (
    (images[rows], digits[rows])
    for rows in (torch.cat([zeros[50:170], ones[50:80]]), torch.cat([zeros[:50], ones[:50]]))
)

model = UNet2DModel(
    8,
    in_channels=1,
    out_channels=1,
    block_out_channels=(16, 32),
    down_block_types=["DownBlock2D"] * 2,
    up_block_types=["UpBlock2D"] * 2,
    layers_per_block=1,
    norm_num_groups=8,
)
scheduler, optimizer = DDPMScheduler(), torch.optim.AdamW(model.parameters(), lr=2e-3)

guide = holdfair.FairGen(holdfair.fit_weights(train, holdout), loss_fn=denoising_loss(scheduler))
loader = guide.loader(train, batch_size=30)

accelerator = Accelerator(log_with="tensorboard", project_dir="runs")
accelerator.init_trackers("diffusion")
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for epoch in range(epochs):
    for batch in loader:
        loss = guide.loss(model, batch)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
    accelerator.log({"loss": loss.item(), **guide.tally.scalars()}, step=epoch)
accelerator.end_training()
print(guide.tally.by_group())
