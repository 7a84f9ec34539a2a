"""Fails unless an engine continues a prompt with the same greedy tokens as llama.cpp.

Beside MODEL.gguf must be MODEL-F32.gguf, which llama.cpp runs on the CPU as in perplexity.py. The
engine is a command such as examples/engine, and runs the quantized model on qmat's default device.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import programs
from server import Server

PROMPT = "The history of the city of Rome begins"
COUNT = 64


def by_llama_cpp(model):
    options = ["--device", "none", "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--ctx-size", 256]
    with Server(model.with_stem(f"{model.stem}-F32"), options, GGML_BACKEND_PATH=None) as server:
        if server.becomes_healthy():
            prompt = server.request("/tokenize", {"content": PROMPT})["tokens"]
            body = {"prompt": prompt, "n_predict": COUNT, "temperature": 0, "return_tokens": True}
            answer = server.request("/completion", body)
            print(PROMPT + answer["content"])
            return prompt, answer["tokens"]
    sys.exit(f"{programs.tail(server.log)}\nllama-server did not start")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("engine", nargs="+")
    arguments = parser.parse_args()
    prompt, expected = by_llama_cpp(arguments.model)
    command = [*arguments.engine, arguments.model, *map(str, [COUNT, *prompt])]
    got = [int(word) for word in subprocess.check_output(command).split()]
    print(f"prompt:    {prompt}\nllama.cpp: {expected}\nengine:    {got}")
    if len(got) != COUNT or got != expected:
        sys.exit(f"Those are not the same {COUNT} tokens.")


if __name__ == "__main__":
    main()
