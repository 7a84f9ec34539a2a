"""Runs `qmat run` on a real model, as quantized by llama.cpp.

    real_model.py FOLDER [OPTION FOR qmat run...]

Fetches GPT-2 from Hugging Face, writes it to FOLDER as an f16 GGUF, and quantizes that in several
ways. It also leaves FOLDER/cut.gguf, a few megabytes with tensors of each type that came out, to
take to another machine. Needs huggingface_hub and safetensors, and llama-quantize and qmat on PATH.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download  # type: ignore[import-not-found, unused-ignore]
from safetensors.numpy import load_file  # type: ignore[import-not-found, unused-ignore]

# Its rows of 768 and 3072 hold whole K-quant blocks, so the quantizer does not fall back.
MODEL = "openai-community/gpt2"
QUANTIZATIONS = ["Q4_K_M", "Q2_K", "IQ4_XS", "Q8_0"]
CUT_TENSOR_BYTES = 700_000


def fetch(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer: gguf.GGUFWriter, config: dict) -> None:
    vocabulary = json.loads(fetch("vocab.json").read_text(encoding="utf-8"))
    _version, *merges = fetch("merges.txt").read_text(encoding="utf-8").splitlines()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def write_f16(path: Path) -> None:
    config = json.loads(fetch("config.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_ctx"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    add_tokenizer(writer, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for source, values in load_file(fetch("model.safetensors")).items():
        if source.endswith(".attn.bias"):  # the causal mask
            continue
        name = names.get_name(f"transformer.{source}", try_suffixes=(".weight", ".bias"))
        if name is None:
            sys.exit(f"{MODEL} has a tensor that GGUF has no name for: {source}")
        if values.ndim == 2 and name.startswith("blk."):  # GPT-2 stores these as k by m
            values = values.T
        is_f16 = values.ndim == 2 and name != "position_embd.weight"
        writer.add_tensor(name, np.ascontiguousarray(values, np.float16 if is_f16 else np.float32))
    finish(writer)


def quantize(source: Path, quantization: str) -> Path:
    path = source.with_name(f"gpt2-{quantization}.gguf")
    done = subprocess.run(
        ["llama-quantize", source, path, quantization], capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(f"llama-quantize failed:\n{done.stderr.decode(errors='replace')}")
    return path


def write_cut(path: Path, models: list[Path]) -> None:
    """The first rows of one matrix of each type and row length."""
    writer = gguf.GGUFWriter(path, "gpt2")
    seen = set()
    for model in models:
        for tensor in gguf.GGUFReader(model).tensors:
            kind = (tensor.tensor_type, tensor.shape[0])
            if len(tensor.shape) != 2 or kind in seen:
                continue
            seen.add(kind)
            rows = tensor.data[: CUT_TENSOR_BYTES // tensor.data[0].nbytes]
            name = f"{model.stem}.{tensor.name.removesuffix('.weight')}"
            writer.add_tensor(name, rows, raw_dtype=tensor.tensor_type)
    finish(writer)


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs qmat on GPT-2, quantized by llama.cpp.")
    parser.add_argument("folder", type=Path, help="where the GGUF files go")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for qmat run")
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    f16 = arguments.folder / "gpt2-F16.gguf"
    write_f16(f16)
    models = [quantize(f16, quantization) for quantization in QUANTIZATIONS]
    cut = arguments.folder / "cut.gguf"
    write_cut(cut, [*models, f16])

    failed = [
        model.name
        for model in [*models, cut]
        if subprocess.run(["qmat", "run", *arguments.options, model], check=False).returncode
    ]
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nEvery model passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
