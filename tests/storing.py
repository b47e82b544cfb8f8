"""What the tests of saved programs and of the disk cache share."""

import gc
import io
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl.runtime.storage.container import Writer


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@contextmanager
def counting():
    """The changes in `cinn.stats()`, without those of 0. Programs that were dropped before it are gone."""
    gc.collect()
    changes, before = {}, asdict(cinn.stats())
    yield changes
    changes |= {name: n - before[name] for name, n in asdict(cinn.stats()).items() if n != before[name]}


def entries():
    return sorted(Path(os.environ["CINN_CACHE_DIR"], "code").glob("*.cinn"))


def with_contents(reader, contents):
    """The bytes of a file with the reader's sections, other contents, and the right checksums."""
    writer = Writer(stream := io.BytesIO())
    for number in range(len(reader._checksums)):
        writer.add(reader.section(number))
    writer.finish(contents)
    return stream.getvalue()


def python(script, *arguments, **options):
    """A new interpreter, which has been started."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def output_of(process):
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return output
