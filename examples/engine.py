"""engine.c with the Python package: continues a prompt of token ids greedily with a Llama.

Usage: python engine.py MODEL.gguf COUNT TOKEN...
"""

import sys
from typing import Any

import numpy as np
import qmat

VIEW_STEP = 256  # tokens by which the view of the cache grows


class Engine:
    """One list holds all ops of a token, and is recorded anew only when that view grows."""

    def __init__(self, path: str, tokens: int) -> None:
        file, device = qmat.GGUF(path), qmat.Device()
        meta = {k.removeprefix("llama."): file.metadata[k] for k in file.metadata if "llama." in k}
        untied = "output.weight" in file.tensors
        self.layers = meta.get("block_count", 0)
        plain = 9 * self.layers + 2 + untied + ("rope_freqs.weight" in file.tensors)
        if len(file.tensors) != plain or meta.get("rope.scaling.factor", 1) != 1:
            raise qmat.UnsupportedError("this example takes a Llama with no biases or rope scaling")

        # Embeddings are looked up on the host. Only a model with no output matrix multiplies them.
        self.embeddings = file.tensors["token_embd.weight"]
        self.model = device.load(file, skip=["token_embd.weight"] if untied else [])
        self.output = self.model["output.weight" if untied else "token_embd.weight"]
        q_width, width = self.weights(0, "attn_q").shape
        kv_width, hidden = (self.weights(0, kind).shape[0] for kind in ("attn_k", "ffn_up"))
        self.head = q_width // meta["attention.head_count"]
        self.epsilon = meta["attention.layer_norm_rms_epsilon"]
        self.rope = {"base": meta.get("rope.freq_base", 1e4)}
        self.rope["dims"] = meta.get("rope.dimension_count", self.head)

        capacity = (tokens // VIEW_STEP + 1) * VIEW_STEP
        self.x, self.hidden = device.empty([width]), device.empty([hidden])
        self.q, self.attended = device.empty([q_width]), device.empty([q_width])
        self.logits = device.empty(self.output.shape[:1])
        self.position, self.mask = device.empty([1], "i32"), device.empty([capacity], "f16")
        self.keys, self.values = (
            [device.empty([capacity, kv_width], "f16") for _ in range(self.layers)]
            for _ in range(2)
        )
        self.host_x, self.host_position = np.empty(width, np.float32), np.zeros(1, np.int32)
        self.host_mask = np.full(capacity, -np.inf, np.float16)
        self.host_logits = np.empty(self.logits.shape, np.float32)
        self.ops = qmat.List(device)

    def weights(self, layer: int, kind: str) -> Any:
        return self.model[f"blk.{layer}.{kind}.weight"]

    def by_head(self, rows: qmat.Tensor, tokens: int) -> qmat.Tensor:
        """The first rows as (heads, tokens, head size), which is what attention takes."""
        width, size = rows.shape[-1], rows.strides[-1]
        strides = self.head * size, width * size, size
        return rows.view((width // self.head, tokens, self.head), strides)

    def attend(self, layer: int, mask: qmat.Tensor) -> None:
        k, v = (self.by_head(cache[layer], mask.shape[0]) for cache in (self.keys, self.values))
        q, result = self.by_head(self.q, 1), self.by_head(self.attended, 1)
        self.ops.node("attention", result, q, k, v, mask, scale=self.head**-0.5)

    def record_layer(self, layer: int, mask: qmat.Tensor) -> None:
        def output(kind: str, y: qmat.Tensor, **epilogue: Any) -> qmat.Output:
            return qmat.Output(self.weights(layer, kind), y, **epilogue)

        def normed(kind: str, *outputs: qmat.Output) -> None:
            weight = self.weights(layer, kind)
            self.ops.fused_mul_mat(self.x, *outputs, norm_epsilon=self.epsilon, norm_weight=weight)

        rope = {"rope": self.rope, "head_size": self.head, "positions": self.position}
        rope["factors"] = self.model.get("rope_freqs.weight")
        normed(
            "attn_norm",
            output("attn_q", self.q, **rope),
            output("attn_k", self.keys[layer], indices=self.position, **rope),
            output("attn_v", self.values[layer], indices=self.position),
        )
        self.attend(layer, mask)
        self.ops.fused_mul_mat(self.attended, output("attn_output", self.x, residual=self.x))
        gate, silu = self.weights(layer, "ffn_gate"), {"function": "silu"}
        normed("ffn_norm", output("ffn_up", self.hidden, gate=gate, activation=silu))
        self.ops.fused_mul_mat(self.hidden, output("ffn_down", self.x, residual=self.x))

    def record(self, seen: int) -> None:
        ops, mask = self.ops, self.mask.view([seen])
        ops.reset()
        ops.write(self.x, self.host_x)
        ops.write(self.position, self.host_position)
        ops.write(mask, self.host_mask[:seen])
        for layer in range(self.layers):
            self.record_layer(layer, mask)
        weight, logits = self.model["output_norm.weight"], qmat.Output(self.output, self.logits)
        ops.fused_mul_mat(self.x, logits, norm_epsilon=self.epsilon, norm_weight=weight)
        ops.read(self.logits, self.host_logits)

    def step(self, token: int) -> int:
        """Takes the token at the next position, and gives the most likely one after it."""
        if not 0 <= token < self.embeddings.shape[0]:
            raise qmat.InvalidError(f"token {token} is not in the model's vocabulary")
        position = int(self.host_position[0])
        self.host_x[:] = self.embeddings.decode(token)
        self.host_mask[position] = 0
        if position % VIEW_STEP == 0:
            self.record(position + VIEW_STEP)
        self.ops.run()
        self.host_position += 1
        return int(self.host_logits.argmax())


def main(path: str, count: int, *prompt: int) -> None:
    engine = Engine(path, len(prompt) + count)
    for token in prompt[:-1]:
        engine.step(token)
    token = prompt[-1]
    for _ in range(count):
        token = engine.step(token)
        print(token)


if __name__ == "__main__":
    if len(sys.argv) < 4 or not all(word.isdecimal() for word in sys.argv[2:]):
        sys.exit(__doc__)
    try:
        main(sys.argv[1], *map(int, sys.argv[2:]))
    except qmat.Error as error:
        sys.exit(f"engine: {error}")
