import gc

import pytest

from cinn_xdsl.runtime.cuda.pool import Pool
from cinn_xdsl.runtime.cuda.simulator import Simulator

KB = 1024


@pytest.fixture
def device():
    device = Simulator()
    with device.current():
        yield device


def test_a_block_serves_nearly_the_same_size_on_the_same_stream(device):
    pool = Pool(device)
    address = pool.take(100 * KB, 1).address
    assert pool.take(98 * KB, 1).address == address
    for size, stream, zeroed in [
        (80 * KB, 1, False),
        (100 * KB, device.create_stream(), False),
        (100 * KB, 1, True),
    ]:
        assert pool.take(size, stream, zeroed).address != address


def test_the_device_hears_of_reuse_unless_the_zeros_matter(device, monkeypatch):
    pool, forgotten = Pool(device), []
    monkeypatch.setattr(device, "forget", lambda *span: forgotten.append(span))
    addresses = [pool.take(KB, 1, zeroed).address for zeroed in (False, True, False, True)]
    assert forgotten == [(addresses[0], KB)]


@pytest.mark.parametrize("size", [0, 1, 256, 257, 4097, 1_000_001, 1 << 20])
def test_rounding_wastes_little(device, size):
    block = Pool(device).take(size, 1)
    assert block.address and size <= device.allocated_bytes <= max(size * 1.125, size + 256)


def test_the_oldest_blocks_go_as_soon_as_there_are_too_many(device):
    pool = Pool(device)
    pool.limit = 100 * KB
    for size in (32 * KB, 48 * KB, 40 * KB, 128 * KB):
        pool.take(size, 1)
    assert device.allocated_bytes == pool.pooled_bytes == 88 * KB
    blocks = [pool.take(1, 1) for _ in range(1100)]
    pool.limit = 1 << 30
    del blocks
    assert device.allocated_bytes == 1024 * 256


def test_without_room_it_releases_its_blocks_and_garbage_and_tries_again(device):
    pool, device.memory_bytes = Pool(device), 128 * KB
    gc.disable()
    try:
        pool.take(64 * KB, 1)
        cycle = [pool.take(32 * KB, 1)]
        cycle.append(cycle)
        del cycle
        kept = pool.take(128 * KB, 1)
    finally:
        gc.enable()
    for size in (1, 2**70):
        with pytest.raises(MemoryError):
            pool.take(size, 1)
    assert kept.address and pool.pooled_bytes == 0


def test_a_finaliser_may_run_while_the_pool_is_locked(device):
    pool = Pool(device)
    block = pool.take(KB, 1)
    with pool._lock:
        del block
    kept = pool.take(8 * KB, 1)
    assert kept.address and pool.pooled_bytes == KB
