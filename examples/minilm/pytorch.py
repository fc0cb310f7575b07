"""Times the steps of `minilm --compare` in eager PyTorch, with the padding and without it.

The weights are random, which does not change the time. It needs: pip install torch "tokenizers>=1"
"""

import argparse
import csv
import time

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

BATCH_SIZE, TIMED_STEPS, WIDTH, HEADS, DROPOUT = 32, 7, 384, 12, 0.1


class Classifier(nn.Module):
    def __init__(self, classes: int, skips_padding: bool) -> None:
        super().__init__()
        self.skips_padding: bool = skips_padding
        self.words, self.positions = nn.Embedding(30522, WIDTH), nn.Embedding(512, WIDTH)
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, classes)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, DROPOUT, "gelu", batch_first=True)
            for _ in range(6)
        )

    def forward(self, ids: Tensor, is_real: Tensor) -> Tensor:
        x: Tensor = self.words(ids) + self.positions.weight[: ids.shape[1]]
        x = F.dropout(self.norm(x), DROPOUT)
        if self.skips_padding:
            x = self.encode_real_tokens(x, is_real)
        else:
            for layer in self.layers:
                x = layer(x, src_key_padding_mask=~is_real)
        return self.head((x * is_real[..., None]).sum(1) / is_real.sum(1, keepdim=True))

    def encode_real_tokens(self, x: Tensor, is_real: Tensor) -> Tensor:
        (batch, length), real = is_real.shape, is_real.flatten().nonzero()[:, 0]

        def padded(rows: Tensor) -> Tensor:
            zeros: Tensor = rows.new_zeros(batch * length, rows.shape[1])
            return zeros.index_copy_(0, real, rows).view(batch, length, -1)

        x = x.flatten(0, 1).index_select(0, real)
        for layer in self.layers:
            attention: nn.MultiheadAttention = layer.self_attn
            qkv: Tensor = padded(F.linear(x, attention.in_proj_weight, attention.in_proj_bias))
            q, k, v = qkv.view(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
            mixed: Tensor = F.scaled_dot_product_attention(q, k, v, is_real[:, None, None], DROPOUT)
            rows: Tensor = mixed.transpose(1, 2).reshape(-1, WIDTH).index_select(0, real)
            x = layer.norm1(x + layer.dropout1(attention.out_proj(rows)))
            hidden: Tensor = layer.dropout(F.gelu(layer.linear1(x)))
            x = layer.norm2(x + layer.dropout2(layer.linear2(hidden)))
        return padded(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=argparse.FileType(encoding="utf-8-sig"))
    rows: list[list[str]] = list(csv.reader(parser.parse_args().train))[1:]
    labels: list[str] = sorted({label for _, label in rows})
    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").compile()
    for name, skips_padding in [("with the padding", False), ("without it", True)]:
        model = Classifier(len(labels), skips_padding)
        optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
        seconds: list[float] = []
        for first in range(TIMED_STEPS + 1):
            places = (first + at * len(rows) // BATCH_SIZE for at in range(BATCH_SIZE))
            texts, names = zip(*(rows[place % len(rows)] for place in places))
            encoded = tokenizer.encode_batch(list(texts), padding=None)
            ids: Tensor = pad_sequence([torch.tensor(text.ids) for text in encoded], batch_first=True)
            is_real: Tensor = ids != 0
            targets: Tensor = torch.tensor([labels.index(label) for label in names])
            start: float = time.perf_counter()
            optimizer.zero_grad()
            F.cross_entropy(model(ids, is_real), targets).backward()
            optimizer.step()
            seconds.append(time.perf_counter() - start)
        print(f"PyTorch {torch.__version__}, {name}: {1e3 * sum(seconds[1:]) / TIMED_STEPS:.0f} ms")


if __name__ == "__main__":
    main()
