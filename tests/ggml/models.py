"""Runs tiny models in llama-server, with many flags, and compares predictions with the CPU's.

The reference is ggml's CPU back end on the decoded weights. The error of a token is the norm of the
difference of its logits, over the norm of the reference's; a case has that of its worst token.
"""

import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import programs
import tiny_models
from server import Failure, Server, rpc_server

# Bounds on the error, from comparing ggml's CPU back end with itself. A window that is one token
# too long has 0.56, a missing soft cap 0.65, and twice the rope base 1.1.
HALVES = 0.01  # the cache and the operands of products are f16
BYTES = 0.15  # a cache of 8 bits or bf16; or ggml's CPU, which rounds activations, takes part
NIBBLES = 0.35  # both sides round the cache to 4 or 5 bits, and a near tie can go either way

PROMPT = "Pack my box with five dozen liquor jugs, and then the quick brown fox jumps "
TEXT = "over a lazy dog"

# Flags that keep weights in host memory, and a pattern for one of those.
OFFLOADED = {"--cpu-moe": r"blk\.0\.ffn_down_exps", "-ngl 1": r"blk\.0\.ffn_down"}


def error(got, expected):
    return float(np.max(np.linalg.norm(got - expected, axis=1) / np.linalg.norm(expected, axis=1)))


def one_request(server, encoder, prompt=PROMPT, **fields):
    return server.embed(prompt) if encoder else server.complete(prompt, TEXT, **fields)[0]


def four_clients(server, encoder):
    prompts = [(PROMPT * 2)[7 * client : 20 + 33 * client] for client in range(4)]
    with ThreadPoolExecutor(4) as pool:
        return np.vstack(list(pool.map(lambda text: one_request(server, encoder, text), prompts)))


def lora_on_and_off(server, encoder):
    results = []
    for scale in (1, 0):
        server.request("/lora-adapters", [{"id": 0, "scale": scale}])
        results.append(one_request(server, encoder, cache_prompt=False))
    if not error(*results) > 0.3:
        raise Failure("the adapter changes little or nothing")
    return np.vstack(results)


def past_the_context(server, _):
    logits, answer = server.complete((PROMPT * 4)[:248], TEXT)
    if not answer["truncated"]:
        raise Failure("the context was not shifted")
    return logits


def saved_and_restored(server, _):
    """Into another slot, whose cache has never held the prompt."""
    before, _ = server.complete(PROMPT, TEXT, id_slot=0)
    server.request("/slots/0?action=save", {"filename": "state"})
    server.complete(PROMPT[::-1], "x", id_slot=0)
    server.request("/slots/1?action=restore", {"filename": "state"})
    after, answer = server.complete(f"{PROMPT}{TEXT} and ", TEXT, id_slot=1)
    if answer["timings"]["prompt_n"] > len(TEXT):
        raise Failure("the restored state was not used")
    return np.vstack([before, after])


@dataclass
class Case:
    name: str
    options: str  # for both sides
    scenario: object = one_request
    bound: float = HALVES
    placement: str = ""  # for qmat's side
    wholly: bool = True  # nothing but the input embedding is on the CPU
    devices: int = 1  # the model is split over that many, which are all the same device to qmat
    remote: bool = False  # each is behind an RPC server


def cache(k, v=None):
    return f"-ctk {k} -ctv {v or k}"


def features(name):
    """What each architecture must do."""
    cases = [
        Case("attention on", "", placement="-fa on"),
        Case("attention off", "", placement="-fa off"),
        Case("LoRA", "--lora {lora}", lora_on_and_off),
        Case("four clients", "-np 4 -c 1024", four_clients),
    ]
    if name == "bert":  # it has no cache
        return cases + [Case(f"{way} pooling", f"--pooling {way}") for way in ("mean", "cls")]
    state = "-np 2 -c 512 --swa-full --cache-ram 0 --slot-save-path {scratch}"
    return cases + [
        Case("four clients, one cache", "-np 4 -c 1024 --kv-unified", four_clients),
        Case("q8_0 cache", cache("q8_0"), bound=BYTES),
        Case("q4_0 cache", cache("q4_0"), bound=NIBBLES),
        Case("context shift", "--context-shift --swa-full", past_the_context),
        Case("q8_0 shift", f"--context-shift --swa-full {cache('q8_0')}", past_the_context, BYTES),
        Case("saved state", state, saved_and_restored),
        Case("saved state, attention off", state, saved_and_restored, placement="-fa off"),
    ]


def placements(usage):
    """By model, flags that move the work around, with which it must still be right."""
    llama = ["", "-ngl 0", "-ngl 1", "-ngl 2", "-ngl 0 --no-op-offload", "-nkvo", "-nkvo -fa off"]
    llama += ["-ot ffn_up=CPU", "--no-host", "--check-tensors", "-ub 7", "--fit off"]
    llama += ["--backend-sampling"]
    llama += ["--no-mmap", "--direct-io"] if is_9222(usage) else ["-lm none", "-lm dio"]
    return {
        "llama": llama,
        # It has two KV heads. llama.cpp 9222 aborts if asked to split one by tensor.
        "qwen3": [f"-sm {mode}" for mode in ("none", "layer", "row", "tensor")],
        "mixtral": ["", "--cpu-moe", "--n-cpu-moe 1", "-ngl 0"],
    }


def distributions(usage):
    """With their models. Small batches give the pipeline several to overlap."""
    yield "llama", Case("two devices", "", placement="-ub 16", devices=2)
    yield "llama", Case("two devices, four clients", "-np 4 -c 1024", four_clients, devices=2)
    yield "mixtral", Case("two devices", "", bound=BYTES, devices=2)
    if not is_9222(usage):  # conda-forge builds it without RPC
        yield "qwen3", Case("two devices by tensor", "", placement="-sm tensor", devices=2)
        yield "llama", Case("two RPC servers", "", devices=2, remote=True)
        yield "mixtral", Case("one RPC server", "", bound=BYTES, remote=True)


def cache_types(usage):
    """Each that the server's usage lists, whether or not qmat has kernels for it."""
    listed = re.search(r"--cache-type-k TYPE.*?allowed values:(.*?)\(default", usage, re.DOTALL)
    for kind in re.findall(r"\w+", listed[1]):
        bound = BYTES if kind in ("f32", "f16", "bf16", "q8_0") else NIBBLES
        yield Case(f"cache {kind}", cache(kind), bound=bound, wholly=False)
        yield Case(f"K {kind}, -fa off", f"-ctk {kind} -fa off", bound=bound, wholly=False)
    yield Case("K q8_0, V q4_0", cache("q8_0", "q4_0"), bound=NIBBLES, wholly=False)
    shift = f"--context-shift {cache('q5_1')}"
    yield Case("q5_1 shift", shift, past_the_context, NIBBLES, wholly=False)


def is_9222(usage):
    return "--no-mmap" in usage


def all_cases():
    """Each with its title and its model."""
    _, usage = programs.run(["llama-server", "--help"])
    for name, model in tiny_models.MODELS.items():
        for case in [] if model.experts else features(name):
            # That one crashes on the CPU alone.
            if not (is_9222(usage) and (name, case.name) == ("phi3", "q8_0 shift")):
                yield f"{name}: {case.name}", name, case
    for name, texts in placements(usage).items():
        for text in texts:
            case = Case(text or "none", "", bound=BYTES, placement=text, wholly=not text)
            yield f"{name} with flags: {case.name}", name, case
    for name, case in distributions(usage):
        yield f"{name} on {case.name}", name, case
    yarn = Case("YaRN", "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 64")
    for case in [*cache_types(usage), yarn]:
        yield f"llama with flags: {case.name}", "llama", case


def device_names(case):
    if case.remote:
        return [f"RPC{number}" for number in range(case.devices)]
    return ["QMAT", *(f"QMAT{number}" for number in range(1, case.devices))]


def start_devices(case, stack, log):
    """The options and variables that give llama.cpp the case's devices."""
    # The scheduler then logs the splits of every graph, not only of those reserved at load.
    words, changes = ["--device", ",".join(device_names(case))], {"GGML_SCHED_DEBUG": 1}
    if case.remote:
        addresses = [stack.enter_context(rpc_server(log)) for _ in range(case.devices)]
        return ["--rpc", ",".join(addresses), *words], changes | {"GGML_BACKEND_PATH": None}
    if case.devices > 1:
        name = os.environ.get("QMAT_DEVICE", "vulkan:0")
        changes["GGML_QMAT_DEVICES"] = ",".join([name] * case.devices)
    return words, changes


def observe(folder, name, case, on_cpu):
    """What the scenario returns, and the log."""
    encoder = name == "bert"
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        remote_log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        own = case.options.format(lora=folder / f"{name}-lora.gguf", scratch=scratch)
        words = f"{own} {'' if on_cpu else case.placement}".split()
        defaults = {"-c": 256, "-np": 1} | ({"--pooling": "none"} if encoder else {})
        if on_cpu and "-ctk" not in words:
            defaults |= {"-ctk": "f32", "-ctv": "f32", "-fa": "off"}
        words += [word for pair in defaults.items() if pair[0] not in words for word in pair]
        if on_cpu:
            devices, changes = ["--device", "none"], {"GGML_BACKEND_PATH": None}
        else:
            devices, changes = start_devices(case, stack, remote_log)
        words += ["--embeddings"] * encoder + devices
        server = Server(folder / f"{name}{'-F32' * on_cpu}.gguf", words, **changes)
        try:
            with server:
                if not server.becomes_healthy():
                    raise Failure("it did not start")
                result = case.scenario(server, encoder)
            if server.status:
                raise Failure("it did not end well")
        except Failure as failure:
            command = " ".join(map(str, server.command))
            log = programs.tail(server.log, 15)
            raise Failure(f"{failure}; exit status {server.status}\n{command}\n{log}") from None
        remote_log.seek(0)
        return result, server.log + remote_log.read()


def judge(arguments, folder, name, case):
    """Whether it passed, and a report."""
    try:
        expected, _ = observe(folder, name, case, on_cpu=True)
        got, log = observe(folder, name, case, on_cpu=False)
    except Failure as failure:
        return False, str(failure)
    if not programs.uses_device(log, arguments.device):
        return False, f"it did not use {arguments.device}"
    # While it loads, llama.cpp also splits graphs that only ask what the device supports.
    serving = log.partition("model loaded")[2]
    later = re.findall(r"## SPLIT #(\d+)", serving)
    splits = max([programs.most_splits(log), *(1 + int(number) for number in later)])
    # With --split-mode tensor, one split names all the devices.
    names = " ".join(re.findall(r"## SPLIT #\d+: (\S+)", serving))
    used = set(re.findall(r"QMAT\d*|RPC\d+\[\S+\]", names))
    if "-ngl 0" not in case.placement and len(used) != case.devices:
        return False, f"it ran on {len(used)} of {case.devices} devices"
    if "-ub 16" in case.placement and "pipeline parallelism enabled" not in log:
        return False, "llama.cpp did not pipeline the devices"
    # The prompt is long enough to be worth uploading weights for.
    packs = not (arguments.products_only or arguments.no_packing)
    uploaded = packs and OFFLOADED.get(case.placement)
    if uploaded and not re.search(rf"## SPLIT #\d+: QMAT .*\[{uploaded}", serving):
        return False, "the prompt did not run on the device from weights in host memory"
    worst = error(got, expected)
    placed = splits <= 1 + case.devices or not case.wholly or arguments.products_only
    return worst <= case.bound and placed, f"error {worst:.4f} of {case.bound}, {splits} splits"


def main():
    parser = programs.argument_parser(__doc__)
    parser.add_argument("--select", default="", help='a pattern for names such as "gpt2: LoRA"')
    parser.add_argument("--products-only", action="store_true", help="the device has no nodes")
    parser.add_argument("--no-packing", action="store_true", help="it cannot pack weights itself")
    arguments = parser.parse_args()

    cases = [entry for entry in all_cases() if re.search(arguments.select, entry[0])]
    failed = 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        for name in {name for _, name, _ in cases}:
            tiny_models.write(Path(folder), name)
        verdicts = pool.map(lambda entry: judge(arguments, Path(folder), *entry[1:]), cases)
        for (title, _, _), (passed, report) in zip(cases, verdicts, strict=True):
            print(f"{'ok' if passed else 'FAILED'} {title}: {report}", flush=True)
            failed += not passed
    print(f"llama-server on {arguments.device}: {len(cases) - failed} passed, {failed} failed")
    sys.exit(failed > 0 or not cases)


if __name__ == "__main__":
    main()
