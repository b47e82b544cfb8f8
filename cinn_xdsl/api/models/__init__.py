"""The programs of model files. Start at `cached`, which looks in the disk cache before `reading` a file."""

from cinn_xdsl.api.models.reading import (
    format_of as format_of,
    import_model as import_model,
    read_model as read_model,
    require_onnx as require_onnx,
)
