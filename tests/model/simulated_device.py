"""A stand-in for a GPU: tensors that hold real numbers, but report the device `meta`.

It enforces what CUDA does: devices do not mix, and a graph holds no transfer and no wait for a
result. A graph replays its recorded operations on the same memory, without running any Python.
"""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
TRANSFERS = {aten._to_copy.default, aten.copy_.default}
WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class DeviceError(Exception):
    pass


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, *layout, dtype=values.dtype, device=DEVICE
        )
        tensor.real_values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise DeviceError("Use these tensors inside a SimulatedDevice.")


class SimulatedDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.recording = None

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        on_device = [x for x in tensors if isinstance(x, OnDevice)]
        on_host = [x for x in tensors if not isinstance(x, OnDevice) and x.ndim]
        target = kwargs.get("device")
        if not on_device and target != DEVICE:
            return operation(*args, **kwargs)
        leaves = target not in (None, DEVICE)
        if on_host and operation not in TRANSFERS:
            raise DeviceError(f"{operation} mixes devices")
        if self.recording is not None and (on_host or leaves or _waits(operation, tensors)):
            raise DeviceError(f"{operation} waits for the device inside a graph")

        plain = tree_map_only(OnDevice, lambda x: x.real_values, (args, kwargs))
        if target is not None:
            plain[1]["device"] = torch.device("cpu")
        result = operation(*plain[0], **plain[1])
        if self.recording is not None:
            self.recording.append((operation, *plain, result))
        if leaves or (operation is aten.copy_.default and not isinstance(args[0], OnDevice)):
            return result
        wrapped = tree_map_only(torch.Tensor, OnDevice, result)
        return return_and_correct_aliasing(operation, args, kwargs, wrapped)

    @contextmanager
    def graph(self):
        """Yields a function that replays what the block did."""
        recorded = self.recording = []
        try:
            yield lambda: _replay(recorded)
        finally:
            self.recording = None


def _waits(operation, tensors):
    if operation is aten.index.Tensor:
        return any(index.dtype == torch.bool for index in tensors[1:])
    return bool(WAITING & set(operation.tags))


def _replay(recorded):
    latest = {}
    for operation, args, kwargs, result in recorded:
        args, kwargs = tree_map(lambda x: latest.get(id(x), x), (args, kwargs))
        fresh = operation(*args, **kwargs)
        for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
            if isinstance(old, torch.Tensor):
                latest[id(old)] = new
