"""On PYTHONPATH, makes every process, Ray's workers too, see a Mac with an MPS device.

MPS_STANDIN_LIBRARY is the compiled standin.cpp. Ray's own detection runs for real,
against bin/system_profiler.

For a virtual Mac, set MPS_STANDIN_UNLISTED=1, so that Ray counts no GPU, and
MPS_STANDIN_FAULT to `allocation` or `arithmetic`.
"""

import ctypes
import importlib.machinery
import os
import sys


def add_device(torch):
    torch._C._has_mps = True
    torch._C._mps_is_available = lambda: True
    torch._C._mps_is_in_bad_fork = lambda: False
    torch._C._mps_deviceSynchronize = lambda: None
    torch._C._mps_get_default_generator = lambda: torch.default_generator
    if fault := os.environ.get("MPS_STANDIN_FAULT"):
        {"allocation": fail_to_allocate, "arithmetic": multiply_wrongly}[fault](torch.Tensor)


def fail_to_allocate(tensor_class):
    move = tensor_class.to

    def to(tensor, *arguments, **options):
        moved = move(tensor, *arguments, **options)
        if moved.is_mps:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 0 bytes)")
        return moved

    tensor_class.to = to


def multiply_wrongly(tensor_class):
    tensor_class.__matmul__ = lambda a, b: a.matmul(b) * (0 if a.is_mps else 1)


def be_a_mac(module):
    module.AppleGPUAcceleratorManager._is_apple_silicon = staticmethod(lambda: True)


class AfterImport:
    def __init__(self, hooks):
        self.hooks = hooks

    def find_spec(self, name, path=None, target=None):
        spec = name in self.hooks and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module):
            if name == "torch":  # Before PyTorch settles which kinds of GPU it has.
                ctypes.CDLL(os.environ["MPS_STANDIN_LIBRARY"])
            execute(module)
            self.hooks[name](module)

        spec.loader.exec_module = execute_and_hook
        return spec


sys.meta_path.insert(
    0, AfterImport({"torch": add_device, "ray._private.accelerators.apple_gpu": be_a_mac})
)
