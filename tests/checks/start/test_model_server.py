"""A real model behind a real server: all-MiniLM-L6-v2 (Apache 2.0, by sentence-transformers) in Xenova's ONNX export."""

import pytest

from tests.support.downloads import cached, pip

MODEL, FILES = "Xenova/all-MiniLM-L6-v2", ("onnx/model_quantized.onnx", "tokenizer.json")
PACKAGES = (
    "onnxruntime==1.32.0",
    "numpy==2.4.6",
    "tokenizers==0.22.1",
    "uvicorn==0.58.0",
    "h11==0.16.0",
    "click==8.5.1",
)
SERVER = """
import json, numpy, onnxruntime, tokenizers

tokenizer = tokenizers.Tokenizer.from_file("/model/tokenizer.json")
session = onnxruntime.InferenceSession("/model/onnx/model_quantized.onnx")

def embed(text):
    encoded = tokenizer.encode(text)
    ids, mask = numpy.array([encoded.ids], "int64"), numpy.array([encoded.attention_mask], "int64")
    (states,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})
    mean = (states[0] * mask.T).sum(0)
    return mean / numpy.linalg.norm(mean)

async def app(scope, receive, send):
    asked, answer = json.loads((await receive())["body"] or "{}"), {}
    if asked:
        vector = embed(asked["input"])
        answer = {"nearest": max(asked["among"], key=lambda text: embed(text) @ vector), "embedding": vector.tolist()}
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(answer).encode()})
"""
CHECK = """
    - id: serves
      kind: start
      ready: {http: "http://localhost:8000/health"}
      requests:
        - url: http://localhost:8000/embed
          json: {input: a small kitten, among: [the stock market fell, a young cat, install the driver]}
          matches: ['"nearest": "a young cat"', '"embedding": \\[(-?[\\d.e-]+, ){383}-?[\\d.e-]+\\]']
      restart: true
      stop_within: 30s
"""


@pytest.fixture(scope="module")
def image(images):
    from huggingface_hub import hf_hub_download

    def download(folder):
        for name in FILES:
            hf_hub_download(MODEL, name, local_dir=folder)

    model = cached("models", (MODEL, FILES), download)
    wheels = cached("served", PACKAGES, lambda to: pip("download", "--python-version", "3.11", "-d", to, *PACKAGES))
    files = {f"root/model/{name}": (model / name).read_bytes() for name in FILES}
    files |= {f"root/wheels/{wheel.name}": wheel.read_bytes() for wheel in wheels.iterdir()}
    assert images.base  # the whole base is then there too, with the asyncio that this one lacks
    dockerfile = f"""
        FROM harness-base:bookworm
        LABEL {images.label}
        COPY root /
        RUN for wheel in /wheels/*; do python3 -m zipfile -e $wheel /usr/local/lib/python3.11/dist-packages; done
        CMD ["python3", "-m", "uvicorn", "--app-dir", "/srv", "--lifespan", "off", "server:app"]
    """
    return images.build(dockerfile, {**files, "root/srv/server.py": SERVER})


def test_it_gives_an_embedding_restarts_and_stops(harness, image):
    serves = harness.qualify(image, CHECK).expect(0)["serves"]
    assert serves["status"] == "passed"
    assert [step["name"] for step in serves["steps"]] == ["ready", "request 1", "restart"]
    assert serves["facts"]["stop_seconds"] > 0


def test_twin_with_a_cut_short_model_is_rejected(harness, images, image):
    twin = images.build(f"FROM {image}\nRUN truncate -s 10M /model/{FILES[0]}")
    (problem,) = harness.qualify(twin, CHECK).expect(1)["serves"]["problems"]
    assert f"Load model from /model/{FILES[0]} failed" in problem["found"]
    assert len(problem["found"].splitlines()) <= 3
