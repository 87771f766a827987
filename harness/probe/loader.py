"""The first code to run in the target: makes the streamed sources importable, then serves.

It is compiled before the version is known, so it keeps to syntax that any Python 3 reads.
"""

import marshal
import sys
from importlib.machinery import ModuleSpec

PACKAGE = "_harness_probe"


class StreamedPackage:
    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name.partition(".")[0] != PACKAGE:
            return None
        return ModuleSpec(name, self, is_package=self._key(name + ".__init__") in self.sources)  # type: ignore[arg-type]

    def get_source(self, name: str) -> str:
        return self.sources.get(self._key(name + ".__init__")) or self.sources[self._key(name)]

    def _key(self, name: str) -> str:
        return name.partition(".")[2]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"]
        exec(compile(self.get_source(name), name, "exec"), vars(module))


def main() -> None:
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("Python " + sys.version.split()[0] + " is too old; 3.8 or later is needed")
    stream = sys.stdin.buffer
    sources = marshal.loads(stream.read(int.from_bytes(stream.read(4), "big")))
    sys.meta_path.insert(0, StreamedPackage(sources))
    __import__(PACKAGE + ".server", fromlist=["serve"]).serve()


if __name__ == "__main__":
    main()
