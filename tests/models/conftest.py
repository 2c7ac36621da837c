import json
import re
import shutil
import socket
import time
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import torch

from holdfair.model.encoders import features
from holdfair.model.encoders import hub as pinning

WORDS = ["the", "film", "was", "dull", "awful", "superb", "clever", "query", "passage"]


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """A tiny BERT, whose tokenizer minds case and marks both ends of a text."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    vocabulary = {word: number for number, word in enumerate(["<pad>", "?", "<s>", "</s>", *WORDS])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    ends = [("<s>", 2), ("</s>", 3)]
    core.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    marks = {"pad_token": "<pad>", "cls_token": "<s>", "sep_token": "</s>"}
    folder = tmp_path_factory.mktemp("bert")
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **marks).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        initializer_range=0.5,
    )
    transformers.BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture
def with_settings(bert, tmp_path):
    """That model in a new folder, with the files that most encoders on the Hub have."""

    def write(pooling="mean_tokens", tokens=512, prompt=None, lower=False, more=(), **options):
        folder = shutil.copytree(bert, tmp_path / "encoder", dirs_exist_ok=True)
        modules = [("Transformer", ""), ("Pooling", "1_Pooling"), *more]
        switches = {"pooling_mode_mean_tokens": False}
        switches |= {f"pooling_mode_{each}": True for each in pooling.split()}
        files = {
            "modules.json": [
                {
                    "idx": n,
                    "name": str(n),
                    "path": at,
                    "type": f"sentence_transformers.models.{kind}",
                }
                for n, (kind, at) in enumerate(modules)
            ],
            "1_Pooling/config.json": {"word_embedding_dimension": 16} | switches | options,
            "sentence_bert_config.json": {"max_seq_length": tokens, "do_lower_case": lower},
            "config_sentence_transformers.json": {
                "prompts": {"usual": prompt or "", "other": "passage "},
                "default_prompt_name": prompt and "usual",
            },
        }
        (folder / "1_Pooling").mkdir(exist_ok=True)
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content), encoding="utf-8")
        return str(folder)

    return write


class Hub(ThreadingHTTPServer):
    """A Hub of one model, on this machine. It notes each request, and fails those in `failing`."""

    name = "tests/encoder"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.commits, self.requests, self.failing = {}, [], ()

    def push(self, folder):
        """Make a folder's files the new `main`, and give that commit."""
        paths = (path for path in Path(folder).rglob("*") if path.is_file())
        self.main = sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[self.main] = {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths}
        self.new_process()
        return self.main

    def new_process(self):
        """Forget what a process remembers."""
        self.requests.clear()
        for module in pinning, features:
            for each in vars(module).values():
                getattr(each, "cache_clear", lambda: None)()


class _Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append(path)
        listing = re.fullmatch(rf"/api/models/{hub.name}(?:/revision/(\w+))?", path)
        asked = listing or re.fullmatch(rf"/{hub.name}/resolve/(\w+)/(.+)", path)
        commit = asked and (hub.main if asked[1] in (None, "main") else asked[1])
        if any(part in path for part in hub.failing):
            self.answer(503)
        elif (files := hub.commits.get(commit)) is None:
            self.answer(404, Error_Code="RevisionNotFound")
        elif listing:
            siblings = [{"rfilename": name} for name in files]
            self.answer(
                200, json.dumps({"id": hub.name, "sha": commit, "siblings": siblings}).encode()
            )
        elif (content := files.get(asked[2])) is None:
            self.answer(404, Error_Code="EntryNotFound", Repo_Commit=commit)
        else:
            self.answer(200, content, Repo_Commit=commit)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, content=b"", **headers):
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", sha1(content).hexdigest())
        for name, value in headers.items():
            self.send_header(f"X-{name.replace('_', '-')}", value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The Hub's client talks only to this server, from an empty cache, and never waits to retry."""
    from huggingface_hub import constants, file_download, hf_api
    from huggingface_hub.utils import _http

    with Hub() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
            monkeypatch.setattr(file_download, name, value, raising=False)  # older ones copy it
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(_http, "time", SimpleNamespace(**vars(time) | {"sleep": abs}))
        look_up = socket.getaddrinfo

        def only_this_server(host, port, *rest, **options):
            if (host, port) != server.server_address:
                pytest.fail(f"A request for {host} was stopped.")
            return look_up(host, port, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", only_this_server)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        server.new_process()
