"""The program that has a framework compute `m @ m + m`, and tells where the framework really did it."""

from __future__ import annotations

import os

from .events import numbers, tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Matrix = tuple[tuple[int, ...], ...]
    Results = Iterator[tuple[str, Any]]  # for each device, where the result was made, and its rows

_PROVIDERS = {"cuda": ("CUDAExecutionProvider",), "rocm": ("MIGraphXExecutionProvider", "ROCMExecutionProvider")}


def main(framework: str, accelerator: str, count: int, matrix: Matrix) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of a shared GPU
    tell(doing="import")
    module = __import__(framework)
    tell(doing="compute", version=str(getattr(module, "__version__", "unknown")), library=module.__file__)
    compute = {"torch": _torch, "cupy": _cupy, "jax": _jax, "onnxruntime": _onnxruntime}[framework]
    for index, (place, rows) in enumerate(compute(module, accelerator, count, matrix)):
        tell(index=index, place=place, values=numbers(value for row in rows for value in row))


def _torch(torch: Any, accelerator: str, count: int, matrix: Matrix) -> Results:
    built_for = "rocm" if getattr(torch.version, "hip", None) else "cuda" if torch.version.cuda else "cpu"
    tell(built_for=built_for)
    if built_for != accelerator:
        return
    torch.cuda.init()  # raises the reason that is_available() keeps to itself
    for index in range(torch.cuda.device_count()):
        m = torch.tensor(matrix, dtype=torch.float32, device=f"cuda:{index}")
        result = m @ m + m  # the BLAS library, then one of torch's own kernels
        yield result.device.type, result.tolist()


def _cupy(cupy: Any, accelerator: str, count: int, matrix: Matrix) -> Results:
    built_for = "rocm" if cupy.cuda.runtime.is_hip else "cuda"
    tell(built_for=built_for)
    if built_for != accelerator:
        return
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # a kernel cached on disk would hide a missing compiler
    for index in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(index):
            m = cupy.asarray(matrix, dtype="float32")
            result = (m[:, :, None] * m[None, :, :]).sum(axis=1) + m  # `@` needs cuBLAS, which CuPy can do without
            yield "gpu" if isinstance(result, cupy.ndarray) else "cpu", result.tolist()


def _jax(jax: Any, accelerator: str, count: int, matrix: Matrix) -> Results:
    numpy = __import__("numpy")
    for device in jax.local_devices():  # of the default backend, which is what a job gets
        result = jax.jit(lambda m: m @ m + m)(jax.device_put(numpy.array(matrix, "float32"), device))
        yield next(iter(result.devices())).platform, result.tolist()


def _onnxruntime(ort: Any, accelerator: str, count: int, matrix: Matrix) -> Results:
    providers = [name for name in _PROVIDERS[accelerator] if name in ort.get_available_providers()]
    tell(built_for=accelerator if providers else "cpu")
    model, inputs = _onnx_model(len(matrix)), {"m": __import__("numpy").array(matrix, "float32")}
    for index in range(count if providers else 1):
        wanted: Any = [(name, {"device_id": index}) for name in providers[:1]] or ["CPUExecutionProvider"]
        session = ort.InferenceSession(model, providers=wanted)
        if session.get_providers()[0] in providers:
            # That the provider loaded does not yet mean that it was given the nodes.
            options = ort.SessionOptions()
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            session = ort.InferenceSession(model, options, providers=wanted)
        session.disable_fallback()  # or a failed run is tried again on the CPU
        rows = session.run(None, inputs)[0].tolist()
        yield "gpu" if session.get_providers()[0] in providers else "cpu", rows


def _onnx_model(side: int) -> bytes:
    """Written out by the field numbers of onnx.proto, since an image that runs models rarely has `onnx`."""

    def varint(number: int) -> bytes:
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(number: int, value: int | bytes) -> bytes:
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        return varint(number << 3 | 2) + varint(len(value)) + value

    def node(operator: bytes, left: bytes, right: bytes, output: bytes) -> bytes:
        return field(1, field(1, left) + field(1, right) + field(2, output) + field(4, operator))

    float_matrix = field(2, field(1, field(1, 1) + field(2, field(1, field(1, side)) * 2)))
    graph = node(b"MatMul", b"m", b"m", b"square") + node(b"Add", b"square", b"m", b"result") + field(2, b"harness")
    graph += field(11, field(1, b"m") + float_matrix) + field(12, field(1, b"result") + float_matrix)
    return field(1, 7) + field(7, graph) + field(8, field(2, 13))  # IR version 7, operator set 13
