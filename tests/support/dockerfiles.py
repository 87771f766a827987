"""Dockerfiles and scenarios that grow in one way each, to see how lint's work grows with them."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.lint.results import results
from harness.model.secrets import Secrets
from harness.scenario.load import load_scenario

_HEAD = "FROM debian:12 AS s0\nCOPY . /opt/app/\nWORKDIR /opt/app\n"
_CHECKS = """
  - {kind: tree, path: /opt/app, forbid: ["*.pem"], owner: root}
  - {kind: uv-sync, project: /opt/app}
"""
_PROJECT = {
    "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n',
    "uv.lock": 'version = 1\nrequires-python = ">=3.11"\n[[package]]\nname = "app"\nversion = "1"\nsource = {virtual = "."}\n',
    "src/a.py": "",
}


@dataclass(frozen=True)
class Shape:
    """Each part is repeated, with its number for {n} and the one before for {m}."""

    parts: tuple[str, ...]
    start: str = ""
    end: str = ""
    check: str = ""

    def lint(self, folder, size) -> Callable[[], list]:
        def repeated(part):
            return "".join(part.format(n=n, m=n - 1) for n in range(1, size + 1))

        dockerfile = _HEAD + self.start + "".join(map(repeated, self.parts)) + self.end + "\n"
        for name, text in {**_PROJECT, "Dockerfile": dockerfile}.items():
            (folder / "context" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "context" / name).write_text(text)
        checks = _CHECKS + repeated(self.check and f"  - {self.check}\n")
        (folder / "harness.yaml").write_text(f"version: 1\nbuild: {{context: context}}\nchecks:{checks}")
        scenario = load_scenario(folder / "harness.yaml", {}).scenario
        return lambda: list(results(scenario, scenario.build, Secrets()))


def lines(*parts, check=""):
    return Shape(tuple(f"{part}\n" for part in parts), check=check)


def commands(*parts):
    return Shape(tuple(f" && {part}" for part in parts), "RUN true")


SHAPES = {
    "one RUN of make": commands("make t{n}"),
    "one RUN of mkdir": commands("mkdir d{n}"),
    "one RUN of export": commands("export V{n}=1 && make"),
    "one RUN of uv sync": commands("uv sync --frozen"),
    "one rm": Shape((" /opt/app/f{n}",), "RUN rm -f"),
    "one touch": Shape((" f{n}",), "RUN touch"),
    "one ENV": Shape((" V{n}=$W{n}",), "ENV"),
    "one case": Shape((" {n}) echo ;;",), "RUN case $A in", " esac"),
    "RUN make": lines("RUN make t{n}"),
    "RUN touch, make": lines("RUN touch f{n} && make"),
    "RUN touch, chown -R": lines("RUN touch f{n} && chown -R 1 /opt/app"),
    "RUN chmod -R": lines("RUN chmod -R g+w /opt/app"),
    "RUN apt-get": lines("RUN apt-get install p{n} && touch /usr/local/bin/f{n}"),
    "RUN pip": lines("RUN pip install p{n}"),
    "RUN useradd": lines("RUN useradd -m u{n}"),
    "RUN uv sync": lines("RUN uv sync --frozen"),
    "RUN uv sync, own cache": lines("RUN uv sync --frozen --cache-dir /c{n}"),
    "RUN --mount": lines("RUN --mount=type=cache,target=/root/.cache uv sync --frozen"),
    "RUN cp -r": lines("RUN cp -r src s{n}"),
    "COPY a file": lines("COPY src/a.py f{n}"),
    "COPY a folder": lines("COPY src /opt/app/"),
    "COPY a file, a folder": lines("COPY src/a.py f{n}\nCOPY src ./"),
    "COPY, RUN": lines("COPY src/a.py f{n}\nRUN ./build f{n}"),
    "COPY what is missing": lines("COPY gone{n} ./"),
    "ENV": lines("ENV V{n}=$V{m}"),
    "ARG": lines("ARG V{n}=1"),
    "ENV, RUN": lines("ENV V{n}=1\nRUN make"),
    "LABEL": lines("LABEL l{n}=1"),
    "WORKDIR": lines("WORKDIR /w{n}"),
    "stages in a chain": lines("FROM s{m} AS s{n}\nENV V{n}=1\nRUN make"),
    "stages that copy": lines("FROM debian:12 AS s{n}\nCOPY --from=s{m} /opt/app /opt/app"),
    "stages side by side": lines("FROM debian:12 AS s{n}\nRUN useradd u{n} && touch /f", "COPY --from=s{m} /f /f{n}"),
    "COPY --from an image": lines("FROM debian:12 AS s{n}\nCOPY --from=tool /a /a"),
    "checks that pass": lines("COPY src/a.py f{n}", check="{{kind: file, path: /opt/app/f{n}}}"),
    "checks that fail": lines("COPY src/a.py f{n}", check="{{kind: file, path: /srv/g{n}}}"),
    "checks that fail, stages": lines("FROM s{m} AS s{n}", check="{{kind: file, path: /srv/g{n}}}"),
    "checks of trees": lines("COPY src /srv/d{n}", check="{{kind: tree, path: /srv/d{n}, only: [a.py]}}"),
    "checks of variables": lines("ENV V{n}=1", check="{{kind: config, env: {{V{n}: '1'}}}}"),
}
