"""A live check of a Hermes job on a real, small model: SmolLM2 served by llama.cpp on loopback.

Needs `llama-server` on PATH, and: pip install gguf huggingface_hub numpy safetensors ml_dtypes
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  Teaches NumPy the bfloat16 of the weights.
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import Site, finish

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetched(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_text("utf-8"))


def convert(target):
    """The published weights as GGUF. llama.cpp wants the two halves of each rotary pair side by side."""
    config, tokenizer = fetched("config.json"), fetched("tokenizer.json")
    writer = gguf.GGUFWriter(target, "llama")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    words = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(words)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in words]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(fetched("tokenizer_config.json")["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if count := heads.get(name.split(".")[-2]):
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.F32 if weights.ndim == 1 else gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(
            names.get_name(name, (".weight",)), gguf.quantize(weights.astype("f4"), kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def first_answer(url):
    question = json.dumps(
        {"messages": [{"role": "user", "content": "What is the capital of France?"}]}
    ).encode()
    for _ in range(120):
        try:
            with urllib.request.urlopen(f"{url}/chat/completions", question) as response:
                return json.load(response)["choices"][0]["message"]["content"]
        except OSError:
            time.sleep(1)
    sys.exit("llama-server did not answer")


with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
    convert(f"{folder}/model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--jinja",
        "-c",
        "8192",
        "-np",
        "1",
        "-n",
        "96",
        "--seed",
        "1",
    ]
    options += ["--threads", "1"]  # Its threads spin while they wait, and would starve the harness.
    command = ["llama-server", "-m", f"{folder}/model.gguf", "--alias", "smollm2", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{port}/v1"
            print(f"The model works: {first_answer(url)!r}")
            site = Site(folder).hermes(
                config={"model": {"provider": "custom", "default": "smollm2", "base_url": url}}
            )
            site.check()
            site.accept()
            site.job(live={"api_key_env": "", "runs": 5, "max_reply_tokens": 96}, timeout=1200)
            print(finish(site.start("check", "job"), 3600).out)
        finally:
            server.terminate()
