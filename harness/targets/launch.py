"""How the probe is started in a target. Standard library only, so that a boot need not wait for imports."""

GREETING = b"harness-probe-ready\n"
# No spaces and no glob characters, so that it survives an entrypoint's unquoted $@. It waits for a line
# before it greets, and gets the source only after: whatever else might read stdin never sees code.
_BOOTSTRAP = "r=__import__('sys').stdin.buffer.readline;r();print('harness-probe'+'-ready',flush=True);exec(r())"


def probe_command(python: str) -> list[str]:
    return [python, "-I", "-S", "-B", "-c", _BOOTSTRAP]
