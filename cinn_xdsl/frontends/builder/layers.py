"""Layers of neural networks that several frameworks have."""

from __future__ import annotations

from cinn_xdsl.frontends.builder.contractions import ContractionBuilder


class LayerBuilder(ContractionBuilder):
    """Each takes [n, c, spatial...]."""
