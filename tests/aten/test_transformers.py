"""Pretrained models from `transformers` match eager, and compile whole."""

import pytest
import torch
import transformers
from torches import compiled, foreign_of

MODELS = {
    "distilbert/distilbert-base-uncased": transformers.AutoModel,
    "distilbert/distilgpt2": transformers.AutoModelForCausalLM,
}


@pytest.mark.parametrize("name", MODELS)
def test_it_matches_eager_and_compiles_twice(name):
    try:
        model = MODELS[name].from_pretrained(name).eval()
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    ours, backend = compiled(model, dynamic=None, fullgraph=False)
    torch.manual_seed(0)
    for shape in [(2, 12), (3, 12), (3, 17), (5, 70)]:
        mask = torch.ones(shape, dtype=torch.long)
        mask[-1, 7:] = 0
        feed = {"input_ids": torch.randint(1000, 20000, shape), "attention_mask": mask}
        with torch.no_grad():
            found, expected = ours(**feed)[0], model(**feed)[0]
        assert (found - expected).abs().max() < 1e-5 * expected.abs().max()
    assert len(backend.graphs) == 2
    assert not foreign_of(backend)
