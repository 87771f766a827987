"""Two builds of one small image, for what compares them."""

from tests.support.wheels import wheel

SITE = "/opt/venv/lib/python3.11/site-packages"
_STATUS = "Package: {}\nStatus: install ok installed\nInstalled-Size: 100\nVersion: {}\n\n"


def release(images, packages, system=(), more=""):
    """`packages` has the version and the bytes of data of each, and `system` the version of each that dpkg lists."""
    wheels = (
        wheel(name, {f"{name}/__init__.py": "", f"{name}/data.bin": bytes(size)}, version)
        for name, (version, size) in packages.items()
    )
    files = {f"wheels/{name}": content for name, content in wheels}
    files["status"] = "".join(_STATUS.format(*each) for each in dict(system).items())
    dockerfile = f"""
        FROM {images.runtime} AS builder
        COPY wheels /wheels
        RUN uv venv /opt/venv && uv pip install --no-cache --offline --python /opt/venv /wheels/*
        FROM {images.base}
        COPY status /var/lib/dpkg/status
        COPY --from=builder /opt/venv /opt/venv
        ENV PATH=/opt/venv/bin:$PATH
        {more}
    """
    return images.build(dockerfile, files)


def first(images):
    packages = {"solver": ("2.0", 300_000), "codec": ("1.0", 1000), "tables": ("1.0", 1000)}
    return release(images, packages, {"libssl1.1": "1.1.1n-0", "libibverbs1": "44.0-2", "zlib1g": "1:1.2.13-1"})


def grown(images):
    """30% larger than the first, by a new layer and a package that grew. It lacks codec, and solver is older."""
    extra = images.client.api.inspect_image(first(images))["Size"] * 3 // 10 - 3_000_000
    packages = {"solver": ("1.9", 3_300_000), "tables": ("1.1", 1000)}
    system = {"libssl3": "3.0.11-1", "zlib1g": "1:1.2.11-2"}
    return release(images, packages, system, f"RUN head -c {extra} /dev/zero > /opt/checkpoint.pt")
