"""A real model, from Hugging Face."""

import runpy

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from modules import ROOT

import cinn_xdsl as cinn


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples/sentence_search.py"))


@pytest.fixture(scope="module")
def path(example):
    try:
        return hf_hub_download(example["REPOSITORY"], "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


def assert_matches(program, path):
    session, rng = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    for batch, length in (1, 1), (1, 7), (3, 33), (2, 128), (1, 512):
        feed = {
            "input_ids": rng.integers(0, 30522, (batch, length)),
            "attention_mask": (np.arange(length) <= rng.integers(0, length, (batch, 1))).astype(np.int64),
            "token_type_ids": rng.integers(0, 2, (batch, length)),
        }
        (expected,) = session.run(None, feed)
        assert np.abs(program(**feed) - expected).max() <= 1e-4 * np.abs(expected).max()


def test_minilm_with_its_softmaxes_in_onnx_runtime_compiles_equal_subgraphs_once(path):
    before = cinn.stats()
    program, after = cinn.compile(path, deny=["Softmax"]), cinn.stats()
    assert program.foreign == ["Softmax"] * 6
    # The five subgraphs between two of them differ only in their weights.
    assert after.plans_built - before.plans_built == 3
    assert after.kernels_compiled - before.kernels_compiled < len(program.kernels) / 3
    assert_matches(program, path)


def test_minilm_matches_onnx_runtime_and_finds_sentences(capsys, example, path):
    program, compiled = cinn.compile(path), cinn.stats().kernels_compiled
    assert_matches(program, path)
    assert cinn.stats().kernels_compiled == compiled
    assert program.foreign == []
    example["search"](program, example["QUERIES"])
    found = capsys.readouterr().out.splitlines()[1::2]
    assert [word in line for word, line in zip(["pasta", "bank", "cat"], found, strict=True)] == [True] * 3
