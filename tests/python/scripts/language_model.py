"""An LSTM language model with tied weights, truncated backpropagation and SGD by hand."""

import torch
import torch.nn as nn
import torch.nn.functional as F
from repeatable import initialised, integers, report


class Model(nn.Module):
    def __init__(self, tokens, width):
        super().__init__()
        self.encoder = nn.Embedding(tokens, width)
        self.rnn = nn.LSTM(width, width, 2)
        self.decoder = nn.Linear(width, tokens)
        self.decoder.weight = self.encoder.weight

    def forward(self, words, hidden):
        output, hidden = self.rnn(self.encoder(words), hidden)
        return F.log_softmax(self.decoder(output).view(-1, 11), dim=1), hidden


model = initialised(Model(11, 12))
model.rnn.flatten_parameters()
text = integers(11, 31, 4)
weight = next(model.parameters())
hidden = (weight.new_zeros(2, 4, 12), weight.new_zeros(2, 4, 12))
for i in range(0, 30, 6):
    model.zero_grad()
    output, hidden = model(text[i : i + 6], tuple(h.detach() for h in hidden))
    loss = nn.NLLLoss(ignore_index=0)(output, text[i + 1 : i + 7].view(-1))
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
    for p in model.parameters():
        p.data.add_(p.grad, alpha=-2.0)
    report(loss)
