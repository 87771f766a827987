"""Builds the kernel into an extension with torch.utils.cpp_extension, and imports it."""

from __future__ import annotations

import os
from importlib import import_module

from .events import tell
from .hip import SOURCE

_LAUNCH = """
void launch(unsigned *data, unsigned size, unsigned factor) { scale<<<size / 256, 256>>>(data, factor); }
"""
_BINDING = """\
#include <torch/extension.h>
void launch(unsigned *data, unsigned size, unsigned factor);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("scale", [](torch::Tensor data, unsigned factor) {
        launch(static_cast<unsigned *>(data.data_ptr()), data.numel(), factor);
    });
}
"""


def build(folder: str, arch: str, launcher: bool, words: tuple[int, ...], factor: int) -> None:
    """The binding takes most of the time, and is the same for every architecture."""
    torch, extensions = import_module("torch"), import_module("torch.utils.cpp_extension")
    tell(stage="kernel", version=str(torch.__version__))
    if arch.startswith("sm_"):
        digits = arch[3:].rstrip("af")
        os.environ["TORCH_CUDA_ARCH_LIST"] = f"{digits[:-1]}.{arch[2 + len(digits) :]}"
    else:
        os.environ["PYTORCH_ROCM_ARCH"] = arch
    if not (torch.version.cuda if arch.startswith("sm_") else torch.version.hip):
        raise RuntimeError(f"this torch is not built for {'CUDA' if arch.startswith('sm_') else 'ROCm'}")
    texts = {f"{folder}/kernel.cu": "#include <cuda_runtime.h>\n" + SOURCE.decode() + _LAUNCH}
    if launcher:
        texts[f"{folder}/binding.cpp"] = _BINDING
    for path, text in texts.items():
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    module = extensions.load("harness_scale", list(texts), build_directory=folder, is_python_module=launcher)
    tell(size=os.path.getsize(f"{folder}/harness_scale.so"))
    if words:
        tell(stage="run")
        data = torch.tensor(words, dtype=torch.int64).to(torch.int32).cuda()
        module.scale(data, factor)
        tell(values=[value % 2**32 for value in data.tolist()])
