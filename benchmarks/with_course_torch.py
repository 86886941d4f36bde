"""The models of `with_course`, in eager PyTorch."""

import torch
from torch import nn
from torch.nn import functional as F
from work import DATES, TRANSFORMER, WORDS, dates

torch.set_flush_denormal(True)


def step_of(layers: list[nn.Module], logits_of, targets):
    solver = torch.optim.Adam(nn.ModuleList(layers).parameters(), fused=True)

    def step() -> None:
        F.cross_entropy(logits_of().flatten(0, 1), targets.flatten()).backward()
        solver.step()
        solver.zero_grad()

    return step


class Block(nn.Module):
    def __init__(self, W: int, fused: bool) -> None:
        super().__init__()
        self.norms, self.fused = nn.ModuleList([nn.LayerNorm(W), nn.LayerNorm(W)]), fused
        self.qkv, self.merge = nn.Linear(W, 3 * W, bias=False), nn.Linear(W, W)
        self.expand, self.shrink = nn.Linear(W, 4 * W), nn.Linear(4 * W, W)

    def forward(self, x):
        B, T, W = x.shape
        q, k, v = self.qkv(self.norms[0](x)).view(B, T, 12, -1).transpose(1, 2).chunk(3, 1)
        if self.fused:
            seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            future = torch.full((T, T), -torch.inf).triu(1)
            seen = ((q / q.shape[-1] ** 0.5) @ k.mT + future).softmax(-1) @ v
        x = x + self.merge(seen.transpose(1, 2).reshape(B, T, W))
        return x + self.shrink(self.expand(self.norms[1](x)).relu())


def transformer(fused: bool = False):
    W, (inputs, targets) = TRANSFORMER.hidden, (torch.tensor(x.T) for x in TRANSFORMER.tokens())
    tokens, places = nn.Embedding(TRANSFORMER.vocab, W), nn.Embedding(TRANSFORMER.seq, W)
    body = nn.Sequential(Block(W, fused), Block(W, fused), nn.LayerNorm(W))
    for embedding in tokens, places:
        embedding.weight.data *= 0.1

    def logits():
        return F.linear(body(tokens(inputs) + places.weight), tokens.weight)

    return step_of([tokens, places, body], logits, targets)


def word_model():
    words, memory = nn.Embedding(WORDS.vocab, WORDS.embed), nn.LSTM(WORDS.embed, WORDS.hidden)
    words.weight.data *= 0.1
    inputs, targets = map(torch.tensor, WORDS.tokens())
    return step_of(
        [words, memory], lambda: F.linear(memory(words(inputs))[0], words.weight), targets
    )


def attention():
    H, E, rnn = DATES.hidden, DATES.embed, nn.utils.rnn
    letters, lengths, real, digits = map(torch.tensor, dates())
    first, second = nn.Embedding(DATES.vocab, E), nn.Embedding(DATES.vocab, E)
    encoder, decoder, output = (
        nn.GRU(E, H // 2, bidirectional=True),
        nn.GRU(E, H),
        nn.Linear(2 * H, 12),
    )

    def logits():
        packed = rnn.pack_padded_sequence(first(letters), lengths, enforce_sorted=False)
        memory = rnn.pad_packed_sequence(encoder(packed)[0], batch_first=True)[0]
        hs, _ = decoder(second(digits[:-1]))
        weights = torch.where(real, hs.transpose(0, 1) @ memory.mT, -1e9).softmax(-1)
        return output(torch.cat([hs, (weights @ memory).transpose(0, 1)], 2))

    return step_of([first, second, encoder, decoder, output], logits, digits[1:])
