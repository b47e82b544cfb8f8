"""Finds the sentence that is nearest in meaning to a query, with MiniLM compiled once for every length.

pip install '.[onnx]' huggingface_hub 'tokenizers<1'
python examples/sentence_search.py "What should I cook tonight?"
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import cinn_xdsl as cinn

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

SENTENCES = [
    "The compiler fuses neighbouring operations into one kernel.",
    "Simmer the tomatoes with garlic and basil, then add the pasta.",
    "Our cat sleeps on the windowsill all afternoon.",
    "The central bank raised interest rates again.",
    "Heavy snow has closed the mountain road.",
]
QUERIES = ["What should I cook tonight?", "Why is my loan getting more expensive?", "a napping kitten"]


@cinn.jit
def pooled(hidden, mask):
    """The mean of each sentence's tokens, at unit length."""
    total = (hidden * mask[..., None].astype(hidden.dtype)).sum(axis=1)
    return total / np.sqrt((total * total).sum(axis=-1, keepdims=True))


def embed(model, tokenizer, sentences):
    encodings = tokenizer.encode_batch(sentences)
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    return pooled(model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids)), mask)


def search(model, queries):
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    # Pad to the longest of each batch, and not to the file's fixed length.
    tokenizer.enable_padding()
    similarities = embed(model, tokenizer, queries) @ embed(model, tokenizer, SENTENCES).T
    for query, row in zip(queries, similarities):
        print(f"{query}\n  {row.max():.2f}  {SENTENCES[row.argmax()]}")


if __name__ == "__main__":
    search(cinn.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx")), sys.argv[1:] or QUERIES)
