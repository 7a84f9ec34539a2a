"""A llama-server on loopback, whose predictions can be read for a fixed text."""

import contextlib
import http.client
import json
import socket
import subprocess
import tempfile
import time

import numpy as np
import programs
from tiny_models import FIRST_BYTE, VOCABULARY

# Only so that a server that hangs fails. Lavapipe compiles for minutes on a busy machine.
PATIENCE_SECONDS = 1200


class Failure(Exception):
    pass


def tokens(text):
    return [FIRST_BYTE + byte for byte in text.encode()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def rpc_server(log):
    """ggml's own, on loopback. Gives its address, and writes its output to the file `log`."""
    address = ("127.0.0.1", free_port())
    command = ["ggml-rpc-server", "--host", address[0], "--port", str(address[1]), "-d", "QMAT"]
    with subprocess.Popen(command, env=programs.environment(), stdout=log, stderr=log) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(address):
                    break
                time.sleep(0.03)
            yield f"{address[0]}:{address[1]}"
        finally:
            process.terminate()


class Server:
    """Runs inside a `with` block. After that, `status` and `log` say how it went."""

    def __init__(self, model, options, prefix=(), verbose=True, **changes):
        self.port = free_port()
        self.command = [*prefix, "llama-server", "--model", model, "--offline", "--threads", 1]
        self.command += ["--host", "127.0.0.1", "--port", self.port, *options]
        self.command += ["--verbose"] * verbose
        self.changes = changes
        self.status, self.log = None, ""

    def __enter__(self):
        self.output = tempfile.TemporaryFile("w+", errors="replace")
        self.process = subprocess.Popen(
            list(map(str, self.command)),
            env=programs.environment(**self.changes),
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=subprocess.STDOUT,
        )
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.status = self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.status = self.process.wait()
        with self.output:
            self.output.seek(0)
            self.log = self.output.read()

    def request(self, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        try:
            connection.request("GET" if body is None else "POST", path, body and json.dumps(body))
            response = connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"{path}: {error!r}") from error
        finally:
            connection.close()
        if response.status != 200:
            raise Failure(f"{path}: {answer.decode()}")
        return json.loads(answer)

    def becomes_healthy(self):
        """False if it exits instead."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None:
            try:
                return bool(self.request("/health"))
            except Failure:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.03)
        return False

    def complete(self, prompt, text, **fields):
        """The logits before each byte of the text, less their mean, and the whole answer.

        A grammar forces the text, so back ends see the same tokens even where they would choose
        differently. The probabilities are those before sampling.
        """
        body = {"prompt": tokens(prompt), "grammar": f'root ::= "{text}"', "n_predict": len(text)}
        answer = self.request("/completion", body | {"n_probs": VOCABULARY} | fields)
        if answer["content"] != text:
            raise Failure(f"it wrote {answer['content']!r}, not {text!r}")
        logits = np.full((len(text), VOCABULARY), np.nan)
        for row, step in zip(logits, answer["completion_probabilities"], strict=True):
            for token in step["top_logprobs"]:
                row[token["id"]] = token["logprob"]
        return logits - logits.mean(axis=1, keepdims=True), answer

    def embed(self, prompt):
        """A row for each token, or one if the server pools them."""
        [answer] = self.request("/embedding", {"content": tokens(prompt)})
        return np.array(answer["embedding"], float)
