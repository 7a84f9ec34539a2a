"""Keeps llama-server busy with requests that come, go and are cancelled. Memory must stay flat.

Tiny models, a dense one and one with experts, are served at once. Prompts have many lengths, so
that the back end keeps recording new graphs. A fixed request, repeated at the end, must predict
what it did at the start.
"""

import contextlib
import http.client
import json
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import models
import programs
import tiny_models
from server import PATIENCE_SECONDS, Failure, Server, tokens

CLIENTS = 3  # of each server
READINGS = 12
# From the second third of the run to the last. The first fills the caches of kernels and lists.
MAX_GROWTH_MIB = 8
# Experts in host memory are uploaded and packed for each prompt. llama.cpp's own cache of prompts
# would grow to 8 GiB.
SERVED = {"llama": [], "mixtral": ["--n-cpu-moe", 1]}
OPTIONS = ["--device", "QMAT", "-np", CLIENTS - 1, "-c", 512, "--cache-ram", 0]


def request(server, chance):
    """Gives how it ended. A cancelled one hangs up while it waits, or after its first bytes."""
    ending = chance.choice(["completed", "completed", "cancelled early", "cancelled late"])
    prompt = "".join(chance.choices(models.PROMPT, k=chance.randint(1, 150)))
    length = chance.randint(1, 24) if ending == "completed" else 100
    body = {"prompt": tokens(prompt), "n_predict": length, "stream": True}
    body["grammar"] = f'root ::= "{"a" * length}"'
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_SECONDS)
    with contextlib.closing(connection):
        connection.request("POST", "/completion", json.dumps(body))
        if ending != "cancelled early":
            response = connection.getresponse()
            answer = response.read() if ending == "completed" else response.readline()
            if response.status != 200 or b'"error"' in answer:
                raise Failure(f"a request failed: {answer[-300:]!r}")
    return ending


def client(server, seed, pause, stop):
    chance, endings = random.Random(seed), Counter()
    try:
        while not stop.wait(chance.uniform(0, 2 * pause)):
            endings[request(server, chance)] += 1
    finally:
        stop.set()
    return endings


def memory_mib(servers):
    """Resident in the servers, and theirs on an NVIDIA GPU. Mapped files come and go with the page
    cache, and do not count."""
    resident = 0
    for server in servers:
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        for kind in ("RssAnon:", "RssShmem:"):
            resident += int(status.partition(kind)[2].split()[0]) / 1024
    if not shutil.which("nvidia-smi"):
        return resident, 0
    report = ElementTree.fromstring(subprocess.check_output(["nvidia-smi", "-q", "-x"]))
    return resident, sum(
        int(process.findtext("used_memory").split()[0])
        for process in report.iter("process_info")
        if int(process.findtext("pid")) in [server.process.pid for server in servers]
    )


def soak(servers, arguments):
    """The readings of memory, and how the requests ended."""
    stop, readings, start = threading.Event(), [], time.monotonic()
    with ThreadPoolExecutor(CLIENTS * len(servers)) as pool:
        clients = [
            pool.submit(client, server, seed, arguments.pause, stop)
            for seed, server in enumerate(servers * CLIENTS)
        ]
        try:
            while len(readings) < READINGS and not stop.wait(arguments.minutes * 60 / READINGS):
                readings.append(memory_mib(servers))
                minutes, (resident, device) = (time.monotonic() - start) / 60, readings[-1]
                print(f"{minutes:5.1f} min: {resident:.1f} MiB, GPU {device} MiB", flush=True)
        finally:
            stop.set()
    return readings, sum((each.result() for each in clients), Counter())


def predict(server):
    return server.complete(models.PROMPT, models.TEXT, cache_prompt=False)[0]


def main():
    parser = programs.argument_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--pause", type=float, default=0.05, help="seconds between requests")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        servers = []
        for name, flags in SERVED.items():
            tiny_models.write(Path(folder), name)
            server = Server(Path(folder) / f"{name}.gguf", OPTIONS + flags, verbose=False)
            servers.append(stack.enter_context(server))
            if not server.becomes_healthy():
                sys.exit(f"the server of {name} did not start")
        before = [predict(server) for server in servers]
        readings, endings = soak(servers, arguments)
        drift = max(models.error(predict(s), then) for s, then in zip(servers, before, strict=True))
    if not all(programs.uses_device(server.log, arguments.device) for server in servers):
        sys.exit(f"it did not use {arguments.device}")

    third = READINGS // 3
    growth = max(
        max(kind[-third:]) - max(kind[third:-third]) for kind in zip(*readings, strict=True)
    )
    print(", ".join(f"{count} {ending}" for ending, count in sorted(endings.items())))
    print(f"memory grew by {growth:.1f} MiB of {MAX_GROWTH_MIB}; predictions moved by {drift:.4f}")
    statuses = [server.status for server in servers]
    sys.exit(
        growth > MAX_GROWTH_MIB or not drift < models.HALVES or len(endings) < 3 or any(statuses)
    )


if __name__ == "__main__":
    main()
