"""The recipe's side of the single-node comparison: what a variant says that it runs, in the order of the checks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from harness.preflight.demands import above_one, product
from harness.preflight.problems import Kind, Unusable, shown
from harness.preflight.variants import Config, Variant, dig

IMAGE_KEY = "model.container"
_ENGINES = ("sglang", "vllm", "trtllm", "atom")
_METHODS = ("eagle", "eagle3", "nextn", "mtp", "dspark")
_REQUIRED: Any = object()


class Claim(NamedTuple):
    """`value` must equal the point's `demand`, or else the constant `needed`."""

    key: str
    value: object
    demand: str | None = None
    needed: object = None


@dataclass(frozen=True)
class Claims:
    name: str
    engine: object
    unsupported: str | None
    claims: tuple[Claim, ...]
    config: Config


class MissingKey(Exception):
    pass


class _Section:
    def __init__(self, config: Config, path: str = "") -> None:
        self.config, self._path = config, path

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        if (value := self.config.get(key, default)) is _REQUIRED:
            raise MissingKey(self._path + key)
        return value

    def section(self, key: str) -> "_Section":
        if not isinstance(value := self.get(key), dict):
            raise Unusable(Kind.BAD_RECIPE, f"{self._path}{key} must be a mapping, but is {shown(value)}")
        return _Section(value, f"{self._path}{key}.")

    def claim(self, key: str, demand: str, default: Any = _REQUIRED) -> Claim:
        return Claim(self._path + key, self.get(key, default), demand)

    def text(self, key: str, demand: str, default: Any = _REQUIRED) -> Claim:
        return Claim(self._path + key, str(self.get(key, default)), demand)

    def fixed(self, key: str, needed: object, default: Any = _REQUIRED) -> Claim:
        return Claim(self._path + key, self.get(key, default), None, needed)


def claims_of(variant: Variant, is_agentic: bool) -> Claims:
    recipe = _Section(variant.config)
    engine = recipe.get("engine")
    if isinstance(engine, dict):
        engine = recipe.section("engine").get("type")
    method, unsupported = _method(engine, recipe.section("roles").section("agg").section("args").config)
    if method and method not in _METHODS:
        unsupported = f"the speculative method {shown(method)} is not one of {', '.join(_METHODS)}"
    elif engine not in _ENGINES:
        unsupported = f"the engine {shown(engine)} is not one of {', '.join(_ENGINES)}"
    claims = tuple(_claims(recipe, engine, bool(method), is_agentic))
    return Claims(variant.name or "the recipe", engine, unsupported, claims, variant.config)


def _method(engine: object, args: Config) -> tuple[object, str | None]:
    """The speculative-decoding method, and why there is no telling if so."""
    if engine == "sglang":
        long, short = (_lowered(args.get(key)) for key in ("speculative-algorithm", "speculative-algo"))
        if long and short and long != short:
            return long, f"speculative-algorithm is {shown(long)}, but its alias speculative-algo is {shown(short)}"
        return long or short, None
    if engine == "vllm":
        config = args.get("speculative-config") or {}
        try:
            parsed = json.loads(config) if isinstance(config, str) else config
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise Unusable(Kind.BAD_RECIPE, f"speculative-config must be a mapping or a JSON object: {shown(config)}")
        return parsed.get("method"), None
    if engine == "trtllm":
        if not isinstance(config := args.get("speculative_config") or {}, dict):
            raise Unusable(Kind.BAD_RECIPE, f"speculative_config must be a mapping: {shown(config)}")
        return _lowered(dig(config, "decoding_type")), None
    return _lowered(args.get("method")) if engine == "atom" else None, None


def _lowered(value: object) -> str:
    return str(value or "").lower()


def _claims(recipe: _Section, engine: object, speculates: bool, is_agentic: bool) -> Iterator[Claim]:
    model, roles, benchmark = recipe.section("model"), recipe.section("roles"), recipe.section("benchmark")
    role, env = roles.section("agg"), benchmark.section("env")
    args = role.section("args")
    yield Claim("engine", engine, "framework")
    yield model.claim("path", "model after hf:")
    yield model.claim("container", "image")
    yield model.claim("precision", "precision")
    yield from _parallelism(engine, args)
    yield role.claim("gpus", "tp x pp x pcp-size")
    yield role.fixed("nodes", 1)
    yield role.fixed("workers", 1)
    yield Claim("roles", list(roles.config), needed=["agg"])
    yield benchmark.fixed("type", "custom")
    yield env.claim("MODEL", "model")
    yield Claim("speculative decoding", "mtp" if speculates else env.get("SPEC_DECODING", "none"), "spec-decoding")
    is_agentic_client = str(benchmark.get("command", "")).endswith("srt_agentic.sh")
    yield Claim("benchmark.command ends in srt_agentic.sh", is_agentic_client, "scenario-type is agentic-coding")
    if not is_agentic:
        yield env.fixed("USE_CHAT_TEMPLATE", "true" if speculates else "false")
        yield env.text("ISL", "isl")
        yield env.text("OSL", "osl")
        yield Claim("benchmark.env.RANDOM_RANGE_RATIO", str(env.get("RANDOM_RANGE_RATIO")), needed="0.8")
    for key in ("CONC", "KV_OFFLOADING", "TOTAL_CPU_DRAM_GB"):
        if key in env.config:
            yield env.text(key, key.lower().replace("_", "-"))
    if engine == "atom":
        yield role.claim("gpus", "tp")
    yield Claim("pipeline parallelism", 1, "pp")
    if engine in ("vllm", "atom"):
        yield args.text("decode-context-parallel-size", "dcp-size", 1)
    else:
        yield Claim("decode context parallelism", "1", "dcp-size")
    yield Claim("prefill context parallelism", 1, "pcp-size")


def _parallelism(engine: object, args: _Section) -> Iterator[Claim]:
    if engine == "sglang":
        yield args.claim("tensor-parallel-size", "tp")
        yield args.claim("data-parallel-size", "tp with dp-attn, else 1", 1)
        yield args.claim("expert-parallel-size", "ep", args.get("ep-size", 1))
        yield args.claim("enable-dp-attention", "dp-attn", False)
    elif engine == "trtllm":
        yield args.claim("tensor_parallel_size", "tp")
        yield args.claim("moe_expert_parallel_size", "ep")
        yield args.fixed("pipeline_parallel_size", 1, 1)
        yield args.claim("enable_attention_dp", "dp-attn", False)
    elif engine == "vllm":
        tensor, data = args.get("tensor-parallel-size", 1), args.get("data-parallel-size", 1)
        yield Claim("tensor-parallel-size x data-parallel-size", product(tensor, data), "tp")
        yield Claim("data-parallel-size > 1", above_one(data), "dp-attn")
        yield args.claim("enable-expert-parallel", "ep > 1", False)
    elif engine == "atom":
        yield args.claim("enable-expert-parallel", "ep > 1", False)
        yield args.claim("enable-dp-attention", "dp-attn", False)
