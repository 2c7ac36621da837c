"""A plain loop on corrected labels. Most of the training rows' 9s were labelled as 4s."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import holdfair

pixels, digits = (torch.tensor(each) for each in load_digits(return_X_y=True))
pixels, order = pixels.float() / 16, torch.randperm(1797, generator=torch.manual_seed(0))
train, holdout, test = ((pixels[rows], digits[rows]) for rows in order.split([1200, 200, 397]))
train[1][(train[1] == 9) & (torch.rand(1200) < 0.7)] = 4


def make_model():
    return nn.Linear(64, 10)


reference = holdfair.fit_labels(make_model, train, holdout, steps=300, learning_rate=0.03)
guide = holdfair.Relabel(reference, holdout)
loader = guide.loader(train, batch_size=32)

model = make_model()
optimiser = torch.optim.Adam(model.parameters(), 0.02)
for _ in range(10):
    for batch in loader:
        loss = guide.loss(model, batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

is_right = model(test[0]).argmax(dim=1) == test[1]
recall = is_right[test[1] == 9].float().mean().item()
print(f"Accuracy {is_right.float().mean():.0%}; recall of the 9s {recall:.0%}")
