"""Fetches SmolLM2-135M-Instruct from Hugging Face, and writes it as GGUF files.

FOLDER gets smollm2-F16.gguf and smollm2-TYPE.gguf for each type named. With --decoded it also gets
smollm2-TYPE-F32.gguf, the same weights as f32. ggml's CPU back end rounds no activations for those,
so they are the reference for predictions. llama-quantize must be on the PATH.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetch(name: str) -> Path:
    # Imported here, since a folder that has the f16 file needs no network and no client.
    from huggingface_hub import hf_hub_download  # type: ignore[import-not-found, unused-ignore]

    return Path(hf_hub_download(MODEL, name))


def fetch_json(name: str) -> Any:
    return json.loads(fetch(name).read_text(encoding="utf-8"))


def fetch_tensors() -> dict[str, np.ndarray]:
    from safetensors import deserialize  # type: ignore[import-not-found, unused-ignore]

    tensors = {}
    for name, tensor in sorted(deserialize(fetch("model.safetensors").read_bytes())):
        if tensor["dtype"] != "BF16":
            sys.exit(f"{MODEL}: {name} is {tensor['dtype']}, not BF16")
        raw = np.frombuffer(tensor["data"], np.uint8)
        tensors[name] = gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(
            tensor["shape"]
        )
    return tensors


def add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    tokenizer = fetch_json("tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(fetch_json("tokenizer_config.json")["chat_template"])


def interleave_halves(matrix: np.ndarray, heads: int) -> np.ndarray:
    """Hugging Face rotates row i of a head with row i + half, and llama.cpp with its neighbour."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def write_f16(path: Path) -> None:
    config = fetch_json("config.json")
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(MODEL.partition("/")[2])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["attn_q"])
    writer.add_head_count_kv(heads["attn_k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source, values in fetch_tensors().items():
        name = names.get_name(source, try_suffixes=(".weight",))
        if name is None:
            sys.exit(f"{MODEL} has a tensor that GGUF has no name for: {source}")
        if count := heads.get(name.split(".")[-2]):
            values = interleave_halves(values, count)
        writer.add_tensor(name, values.astype(np.float16) if values.ndim == 2 else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def provide(path: Path, source: Path | None = None, kind: str = "") -> Path:
    """Makes the file unless it exists. An interrupted run leaves none under that name."""
    if path.exists():
        return path
    partial = path.with_suffix(".partial")
    if source is None:
        write_f16(partial)
    else:
        command = ["llama-quantize", "--allow-requantize", str(source), str(partial), kind]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode:
            sys.exit(f"llama-quantize failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--types", nargs="+", default=["Q4_K_M", "Q8_0"], metavar="TYPE")
    parser.add_argument("--decoded", action="store_true")
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    f16 = provide(arguments.folder / "smollm2-F16.gguf")
    for kind in arguments.types:
        quantized = provide(arguments.folder / f"smollm2-{kind}.gguf", f16, kind)
        if arguments.decoded:
            provide(arguments.folder / f"smollm2-{kind}-F32.gguf", quantized, "F32")


if __name__ == "__main__":
    main()
