"""Which base images are known to hold no project of the user's."""

import re

_STOCK = (
    "scratch|debian|ubuntu|alpine|busybox|fedora|centos|rockylinux|almalinux|amazonlinux|oraclelinux|buildpack-deps"
    "|python|node|golang|rust|gcc|miniconda3|miniforge3|mambaforge|micromamba|harness-base|astral(-sh)?/uv"
    "|nvidia/(cuda[a-z-]*|pytorch|tensorflow|jax)|rocm/(dev-.+|pytorch)|pytorch/pytorch|tensorflow/tensorflow"
    "|(ubi[0-9]+|distroless|pypa/manylinux).*"
)


def is_stock(image: str) -> bool:
    """An operating system, a language or a GPU toolkit, from any registry. Any other may be a finished image."""
    repository = re.sub(r":[^/]*$", "", image[:1000].partition("@")[0])
    return bool(re.search(rf"(^|/)({_STOCK})$", repository))
