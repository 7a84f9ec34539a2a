"""Llama and GPT-2 in NumPy, to get the activations that each weight matrix really sees."""

from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np

# Gets a matrix's name, its weights as (m, k), and its input as (tokens, k).
Observer = Callable[[str, np.ndarray, np.ndarray], None]


def softmax(scores: np.ndarray) -> np.ndarray:
    terms = np.exp(scores - scores.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


class Model:
    def __init__(self, path: Path) -> None:
        self.file = gguf.GGUFReader(path)
        self.tensors = {tensor.name: tensor for tensor in self.file.tensors}
        self.architecture = self.file.fields["general.architecture"].contents()
        if self.architecture not in ("llama", "gpt2"):
            raise ValueError(f"its architecture is {self.architecture}, not llama or gpt2")
        self.is_llama = self.architecture == "llama"
        self.observe: Observer = lambda *_: None

    def number(self, key: str) -> float:
        return self.file.fields[f"{self.architecture}.{key}"].contents()

    def tensor(self, name: str) -> np.ndarray:
        tensor = self.tensors[name]
        return gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)

    def tokenize(self, text: str) -> list[int]:
        """By longest match, which for common English words is what byte-pair encoding gives."""
        tokens = self.file.fields["tokenizer.ggml.tokens"].contents()
        ids = {token.replace("\u0120", " "): i for i, token in enumerate(tokens)}
        result = []
        while text:
            length = next(n for n in range(20, 0, -1) if text[:n] in ids)
            result.append(ids[text[:length]])
            text = text[length:]
        return result

    def with_bias(self, name: str, x: np.ndarray) -> np.ndarray:
        return x + self.tensor(f"{name}.bias") if f"{name}.bias" in self.tensors else x

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        weights = self.tensor(f"{name}.weight")
        self.observe(name, weights, x.astype(np.float32))
        return self.with_bias(name, x.astype(np.float32) @ weights.T)

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        epsilon = self.number(f"attention.layer_norm_{'rms_' if self.is_llama else ''}epsilon")
        x = x if self.is_llama else x - x.mean(-1, keepdims=True)
        x = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon)
        return self.with_bias(name, x * self.tensor(f"{name}.weight"))

    def rope(self, heads: np.ndarray) -> np.ndarray:
        _, tokens, width = heads.shape
        frequencies = self.number("rope.freq_base") ** (-np.arange(0, width, 2) / width)
        pairs = np.ascontiguousarray(heads, np.float64).view(np.complex128)
        return (pairs * np.exp(1j * np.outer(np.arange(tokens), frequencies))).view(np.float64)

    def attention(self, layer: str, x: np.ndarray) -> np.ndarray:
        if self.is_llama:
            parts = [self.linear(f"{layer}.attn_{part}", x) for part in "qkv"]
        else:
            parts = np.split(self.linear(f"{layer}.attn_qkv", x), 3, -1)
        width = x.shape[1] // int(self.number("attention.head_count"))
        q, k, v = (part.reshape(len(x), -1, width).swapaxes(0, 1) for part in parts)
        if self.is_llama:
            q, k = self.rope(q), self.rope(k)
        k, v = (np.repeat(part, len(q) // len(part), 0) for part in (k, v))
        scores = np.where(np.tri(len(x)), q @ k.swapaxes(1, 2) / np.sqrt(width), -np.inf)
        heads = softmax(scores) @ v
        return self.linear(f"{layer}.attn_output", heads.swapaxes(0, 1).reshape(x.shape))

    def feed_forward(self, layer: str, x: np.ndarray) -> np.ndarray:
        up = self.linear(f"{layer}.ffn_up", x)
        if self.is_llama:
            gate = self.linear(f"{layer}.ffn_gate", x)
            hidden = up * gate / 2 * (1 + np.tanh(gate / 2))
        else:
            hidden = up / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3)))
        return self.linear(f"{layer}.ffn_down", hidden)

    def loss(self, tokens: list[int], observe: Observer) -> float:
        """Runs the model, and gives its mean surprise at each next token, in nats."""
        self.observe = observe
        embedding = self.tensor("token_embd.weight")
        x = embedding[tokens]
        if not self.is_llama:
            x = x + self.tensor("position_embd.weight")[: len(tokens)]
        for layer in (f"blk.{i}" for i in range(int(self.number("block_count")))):
            x = x + self.attention(layer, self.norm(f"{layer}.attn_norm", x))
            x = x + self.feed_forward(layer, self.norm(f"{layer}.ffn_norm", x))
        head = "output" if "output.weight" in self.tensors else "token_embd"
        predictions = softmax(self.linear(head, self.norm("output_norm", x)))
        return float(-np.log(predictions[np.arange(len(tokens) - 1), tokens[1:]]).mean())
