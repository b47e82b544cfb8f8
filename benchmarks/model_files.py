"""The benchmark's models as ONNX files: downloaded from Hugging Face by name, and exported if need be."""

from __future__ import annotations

from pathlib import Path

from platformdirs import user_cache_path

FOLDER = user_cache_path("cinn-xdsl-models")

MINILM = "Xenova/all-MiniLM-L6-v2"
RESNET = "microsoft/resnet-50"
GPT2 = "distilbert/distilgpt2"
VIT = "google/vit-base-patch16-224"


def onnx_file(name: str, dynamo: bool = False) -> Path:
    """`dynamo` chooses PyTorch's newer exporter, which writes other ops, and the weights beside the file."""
    if name == MINILM:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, "onnx/model.onnx"))
    path = FOLDER / f"{name.split('/')[1]}{'-dynamo' * dynamo}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        _export(name, path, dynamo)
    return path


def _export(name: str, path: Path, dynamo: bool) -> None:
    import torch
    import transformers

    if name == GPT2:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)
        inputs = {"input_ids": torch.randint(1000, (2, 16)), "attention_mask": torch.ones(2, 16).long()}
        axes = {0: "batch", 1: "length"}
    else:
        model = transformers.AutoModelForImageClassification.from_pretrained(name)
        inputs, axes = {"pixel_values": torch.randn(2, 3, 224, 224)}, {0: "batch"}

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *values: torch.Tensor) -> torch.Tensor:
            return self.model(**dict(zip(inputs, values))).logits

    symbolic = (
        {"dynamic_shapes": (tuple(axes for _ in inputs),)}
        if dynamo
        else {"dynamic_axes": dict.fromkeys([*inputs, "logits"], axes)}
    )
    with torch.no_grad():
        torch.onnx.export(
            Logits().eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["logits"],
            dynamo=dynamo,
            **symbolic,
        )
