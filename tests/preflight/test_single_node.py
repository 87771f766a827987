import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.preflight.demands import FIELDS_READ
from tests.preflight.sweeps import IMAGE, multi, recipe, single

TRT = {"tensor_parallel_size": 4, "moe_expert_parallel_size": 1}
CHAT = {"USE_CHAT_TEMPLATE": "true"}
AGENTIC = {"command": "bash srt_agentic.sh"}


@pytest.mark.parametrize(
    ("config", "point"),
    [
        (recipe(), single()),
        (recipe({"type": "sglang"}), single()),
        (recipe(args={"data-parallel-size": 4, "enable-dp-attention": True, "ep-size": 4}), single(dp_attn=True, ep=4)),
        (recipe(args={"expert-parallel-size": 2, "ep-size": 4}), single(ep=2)),
        (recipe(args={"speculative-algo": "NEXTN"}, env=CHAT), single(spec_decoding="draft_model")),
        (recipe(env={"SPEC_DECODING": "mtp"}), single(spec_decoding="mtp")),
        (recipe("trtllm", {**TRT, "speculative_config": {"decoding_type": "MTP"}}, CHAT), single(framework="trt", spec_decoding="mtp")),
        (recipe("vllm", {"tensor-parallel-size": 2, "data-parallel-size": 2, "enable-expert-parallel": True}), single(framework="vllm", dp_attn=True, ep=4)),
        (recipe("vllm", {"speculative-config": '{"method": "eagle3"}', "decode-context-parallel-size": 2}, CHAT), single(framework="vllm", spec_decoding="mtp", dcp_size=2)),
        (recipe("atom", {"method": "MTP", "enable-expert-parallel": True}, CHAT), single(framework="atom", spec_decoding="mtp", ep=4)),
        (recipe("atom", {"decode-context-parallel-size": "2"}), single(framework="atom", dcp_size=2)),
        (recipe(env={"CONC": 8, "KV_OFFLOADING": "", "TOTAL_CPU_DRAM_GB": 0}), single(kv_offloading="dram", total_cpu_dram_gb=9)),
        (recipe(env={"ISL": None, "KV_OFFLOADING": "dram"}, benchmark=AGENTIC), single(scenario_type="agentic-coding", kv_offloading="dram", isl=None)),
    ],
)  # fmt: skip
def test_point_binds_to_the_recipe_that_agrees(sweep, config, point):
    assert sweep.recipe(config).problems(point) == []


@pytest.mark.parametrize(
    ("config", "point", "says"),
    [
        (recipe(), single(framework="tilert"), "framework 'tilert' is not one of"),
        (recipe("other"), single(), "engine 'other' is not one of"),
        (recipe(args={"speculative-algorithm": "NGRAM"}), single(), "method 'ngram'"),
        (recipe(args={"speculative-algorithm": "EAGLE", "speculative-algo": "NEXTN"}), single(), "its alias"),
        (recipe("vllm", {"speculative-config": {"method": "MTP"}}), single(framework="vllm"), "method 'MTP'"),
        (recipe("atom"), single(framework="atom", ep=2), "ep to be 1 or tp"),
        (recipe(), single(framework="vllm"), "`engine` is 'sglang'"),
        (recipe(), single(model="lab/other"), "'hf:lab/other'"),
        (recipe(), single(precision="fp4"), "'fp4'"),
        (recipe(args={"tensor-parallel-size": "4"}), single(), "is '4', but the point's `tp` is 4"),
        (recipe(), single(dp_attn=True), "data-parallel-size"),
        (recipe(), single(ep=2), "expert-parallel-size"),
        (recipe(args={"enable-dp-attention": True}), single(), "enable-dp-attention"),
        (recipe("trtllm", TRT), single(framework="trt", tp=8), "tensor_parallel_size"),
        (recipe("trtllm", TRT), single(framework="trt", ep=4), "moe_expert_parallel_size"),
        (recipe("trtllm", {**TRT, "pipeline_parallel_size": 2}), single(framework="trt"), "pipeline_parallel_size"),
        (recipe("trtllm", TRT), single(framework="trt", dp_attn=True), "enable_attention_dp"),
        (recipe("vllm", {"data-parallel-size": 2}), single(framework="vllm"), "x data-parallel-size` is 8"),
        (recipe("vllm"), single(framework="vllm", dp_attn=True), "data-parallel-size > 1"),
        (recipe("vllm"), single(framework="vllm", ep=4), "enable-expert-parallel"),
        (recipe("atom"), single(framework="atom", ep=4), "enable-expert-parallel"),
        (recipe("atom"), single(framework="atom", dcp_size=2), "decode-context-parallel-size` is '1', but the point's `dcp-size` is '2'"),
        (recipe("atom", {"decode-context-parallel-size": 2}), single(framework="atom"), "decode-context-parallel-size` is '2'"),
        (recipe("atom"), single(framework="atom", dp_attn=True), "enable-dp-attention"),
        (recipe(), single(pp=2), "roles.agg.gpus"),
        (recipe(role={"nodes": 2}), single(), "roles.agg.nodes"),
        (recipe(role={"workers": 2}), single(), "roles.agg.workers"),
        (recipe(roles={"decode": {}}), single(), "'decode'"),
        (recipe(benchmark={"type": "manual"}), single(), "benchmark.type"),
        (recipe(env={"MODEL": "lab/other"}), single(), "env.MODEL"),
        (recipe(), single(spec_decoding="mtp"), "speculative decoding"),
        (recipe(benchmark=AGENTIC), single(), "srt_agentic.sh"),
        (recipe(env={"USE_CHAT_TEMPLATE": False}), single(), "is false, but it must be 'false'"),
        (recipe(), single(isl=1), "env.ISL"),
        (recipe(), single(osl=1), "env.OSL"),
        (recipe(env={"RANDOM_RANGE_RATIO": 1}), single(), "RANDOM_RANGE_RATIO"),
        (recipe(env={"CONC": "4"}), single(), "env.CONC"),
        (recipe(env={"KV_OFFLOADING": "dram"}), single(kv_offloading="dram"), "KV_OFFLOADING"),
        (recipe(env={"TOTAL_CPU_DRAM_GB": 1}, benchmark=AGENTIC), single(scenario_type="agentic-coding", total_cpu_dram_gb=2), "TOTAL_CPU_DRAM_GB"),
        (recipe("atom", role={"gpus": 8}), single(framework="atom", pp=2), "`tp` is 4"),
        (recipe(role={"gpus": 8}), single(pp=2), "`pp` is 2"),
        (recipe(role={"gpus": 8}), single(pcp_size=2), "`pcp-size` is 2"),
        (recipe(), single(dcp_size=2), "dcp-size"),
        (recipe("vllm"), single(framework="vllm", dcp_size=2), "decode-context-parallel-size"),
    ],
)  # fmt: skip
def test_one_field_that_differs_is_named(sweep, config, point, says):
    [problem] = sweep.recipe(config).problems(point)
    assert problem.finding.kind == "no-variant-matches"
    assert says in problem.finding.explanation


@pytest.mark.parametrize("container", ["lab/server:2", IMAGE.replace("/", "#", 1), "shared"])
def test_image_must_be_spelled_exactly(sweep, container):
    assert sweep.recipe(recipe(model={"container": container})).kinds(single(runner="east")) == ["image-mismatch"]


def test_explanation_leads_with_the_closest_variant(sweep):
    far = {"model": {"precision": "fp4"}, "benchmark": {"env": {"CONC": 2}}}
    sweep.recipe({"base": recipe(), "override_a": far, "zip_override_c": {"benchmark": {"env": {"CONC": [4, 16]}}}})
    [problem] = sweep.problems(single(conc=4), single(conc=8), single(conc=16), single(conc=8))
    assert problem.points == (1, 3)
    assert problem.finding.explanation == (
        "the closest variant is zip_override_c[0], where `benchmark.env.CONC` is '4', "
        "but the point's `conc` is '8' (others have '16'); no variant matches"
    )


def test_points_are_one_problem_only_if_they_fail_alike(sweep):
    points = [single(image="a:1", conc=1), single(image="b:1"), single(image="a:1", conc=2)]
    assert [problem.points for problem in sweep.recipe(recipe()).problems(*points)] == [(0, 2), (1,)]


def test_two_matching_variants_are_ambiguous(sweep):
    sweep.recipe({"base": recipe(), "override_a": {}, "override_b": {}})
    assert sweep.kinds(single(), single(":override_a")) == ["multiple-variants-match"]


def test_variant_that_lacks_a_key_spoils_the_recipe_even_beside_a_match(sweep):
    sweep.recipe({"base": recipe(), "override_a": {}, "override_b": {"model": {"path": "x"}, "benchmark": {"env": {"OSL": None}}}})  # fmt: skip
    [problem] = sweep.problems(single())
    assert (problem.finding.kind, "override_b has no `benchmark.env.OSL`" in problem.finding.message) == ("bad-recipe", True)  # fmt: skip


@pytest.mark.parametrize("field", ["framework", "model", "precision", "ep", "conc", "spec-decoding", "isl", "osl"])
def test_point_without_a_required_field_is_bad(sweep, field):
    assert sweep.recipe(recipe()).kinds(single(**{field: None})) == ["bad-point"]


_JUNK = st.sampled_from(
    [None, True, 0, 1.5, 10**400, "", "4", "{", "[]", [], [[]], {}, {"type": []}, {"method": {"a": 1}}]
)
_KEYS = ["tensor-parallel-size", "speculative-config", "speculative_config", "speculative-algo", "method", "CONC", "args", "gpus", "env", "engine", "model", "roles", "identity", "container"]  # fmt: skip


@settings(max_examples=200)
@given(
    st.sampled_from(["sglang", "vllm", "trtllm", "atom"]),
    st.dictionaries(st.sampled_from([*FIELDS_READ, "runner", "decode", "prefill"]), _JUNK, max_size=2),
    st.dictionaries(st.sampled_from(_KEYS), _JUNK, max_size=2),
)
def test_value_of_any_type_is_a_problem_and_not_a_crash(sweep, engine, fields, keys):
    sweep.recipe(recipe(**{"engine": engine, "args": {**TRT, **keys}, "role": keys, **{k: v for k, v in keys.items() if k not in ("args", "env")}}))  # fmt: skip
    framework = engine.removesuffix("llm") if engine == "trtllm" else engine
    problems = sweep.problems({**single(framework=framework), **fields}, {**multi(), **fields})
    assert json.dumps([problem.finding.message for problem in problems]).count("\\n") == 0
