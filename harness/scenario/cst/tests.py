"""The keys of a container-structure-test file, schema 1.0.0 or 2.0.0, read as that tool reads them."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from harness.documents.document import Value
from harness.model.errors import InputError
from harness.model.spec import Spec, Text
from harness.model.units import listing
from harness.scenario.converting import is_json, parse, refuse_another_format, text_of
from harness.scenario.validation import Mistakes

_NOT_EMPTY = ("shouldExist", "uid", "gid")  # left empty, these are false or 0 there, which nobody means
Words = tuple[str, ...]
Command = Annotated[Words, Field(min_length=1)]


class _Keys(Spec):
    model_config = ConfigDict(alias_generator=to_camel)


class Pair(_Keys):
    key: Text
    value: str = ""
    is_regex: bool = False


class _AnyCommandTest(_Keys):
    name: Text
    setup: tuple[Command, ...] = ()
    teardown: tuple[Command, ...] = ()
    env_vars: tuple[Pair, ...] = ()
    exit_code: Annotated[int, Field(ge=0, le=255)] = 0
    expected_output: Words = ()
    excluded_output: Words = ()
    expected_error: Words = ()
    excluded_error: Words = ()


class CommandTest1(_AnyCommandTest):
    command: Command

    @property
    def words(self) -> Words:
        return self.command


class CommandTest(_AnyCommandTest):
    command: Text
    args: Words = ()

    @property
    def words(self) -> Words:
        return (self.command, *self.args)


class _AnyFileExistenceTest(_Keys):
    name: Text
    path: Text
    should_exist: bool | None = None
    permissions: str = ""


class FileExistenceTest1(_AnyFileExistenceTest):
    is_directory: bool = False  # of that tool's first releases


class FileExistenceTest(_AnyFileExistenceTest):
    uid: Annotated[int, Field(ge=-1)] | None = None
    gid: Annotated[int, Field(ge=-1)] | None = None
    is_executable_by: Literal["", "owner", "group", "other", "any"] = ""


class FileContentTest(_Keys):
    name: Text
    path: Text
    expected_contents: Words = ()
    excluded_contents: Words = ()


class MetadataTest(_Keys):
    env_vars: tuple[Pair, ...] = ()
    unbound_env_vars: tuple[Pair, ...] = ()
    labels: tuple[Pair, ...] = ()
    entrypoint: Words | None = None
    cmd: Words | None = None
    exposed_ports: Words = ()
    unexposed_ports: Words = ()
    volumes: Words = ()
    unmounted_volumes: Words = ()
    workdir: str = ""
    user: str = ""


class LicenseTest(_Keys):
    debian: bool = False
    files: Words = ()


class RunOptions(_Keys):
    user: str = ""
    privileged: bool = False
    allocate_tty: bool = False
    env_file: str = ""
    env_vars: Words = ()
    capabilities: Words = ()
    bind_mounts: Words = ()


class _AnyTests(_Keys):
    schema_version: str
    global_env_vars: tuple[Pair, ...] = ()
    file_content_tests: tuple[FileContentTest, ...] = ()
    license_tests: tuple[LicenseTest, ...] = ()


class Tests1(_AnyTests):
    command_tests: tuple[CommandTest1, ...] = ()
    file_existence_tests: tuple[FileExistenceTest1, ...] = ()
    container_run_options: ClassVar[RunOptions] = RunOptions.model_construct()


class Tests2(_AnyTests):
    command_tests: tuple[CommandTest, ...] = ()
    file_existence_tests: tuple[FileExistenceTest, ...] = ()
    metadata_test: MetadataTest = MetadataTest.model_construct()
    container_run_options: RunOptions = RunOptions.model_construct()


Tests = Tests1 | Tests2
_SCHEMAS: dict[str, type[Tests]] = {"1.0.0": Tests1, "2.0.0": Tests2}


def read_tests(path: Path) -> tuple[Tests, Mistakes]:
    text = text_of(path)
    refuse_another_format(text, path, "--from-cst")
    document = parse(text, path)
    data = _as_go_reads(document.data, _json_keys() if is_json(path) else {})
    if not isinstance(data, dict) or "schemaVersion" not in data:
        cause = "not a file for container-structure-test: it has no `schemaVersion`"
        raise InputError(document.describe((), cause), "begin it with `schemaVersion: 2.0.0`")
    if not (schema := _SCHEMAS.get(str(data["schemaVersion"]))):
        cause = f"container-structure-test has the schemas {listing(_SCHEMAS)}, and no {data['schemaVersion']}"
        raise InputError(document.describe(("schemaVersion",), cause))
    mistakes = Mistakes(document, Path.cwd())
    tests: Tests | None = mistakes.validate(schema, data, ())
    mistakes.raise_if_any()
    if tests is None:
        raise InputError(f"{path}: not a valid file for container-structure-test")
    return tests, mistakes


def _json_keys() -> dict[str, str]:
    """Go matches the keys of JSON to its own field names, in any case."""
    specs = (spec for base in _Keys.__subclasses__() for spec in (base, *base.__subclasses__()))
    names = (to_camel(name) for spec in specs for name in spec.model_fields)
    return {"tty": "allocateTty", **{name.lower(): name for name in names}}


def _as_go_reads(value: Value, spellings: dict[str, str]) -> Value:
    """A key with no value is as good as absent, and an item with none is empty text."""
    if isinstance(value, list):
        return ["" if item is None else _as_go_reads(item, spellings) for item in value]
    if isinstance(value, dict):
        given = ((key, item) for key, item in value.items() if item is not None or key in _NOT_EMPTY)
        return {spellings.get(key.lower(), key): _as_go_reads(item, spellings) for key, item in given}
    return value
