"""Tensors in host memory that say they are on a GPU, and keep to a GPU's rules."""

import threading

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
MAY_MIX_DEVICES = {"copy_", "__getitem__", "__setitem__", "__set__"}
ONLY_ASKS = {"_parse_to", "_has_compatible_shallow_copy_type", "device"}


class Current(threading.local):
    """What CUDA keeps for each thread."""

    index, stream, capture = 0, "default", None


current = Current()
without_placement = torch._C.DisableTorchFunction


def tensors_in(nested):
    return [item for item in tree_leaves(nested) if isinstance(item, Tensor)]


def place_of(tensor):
    with without_placement():
        if tensor.is_mkldnn:  # packed weights, which have no storage
            return CPU
        return getattr(tensor.untyped_storage(), "place", tensor.device)


def resolved(device):
    device = torch.device(device)
    return torch.device("cuda", current.index) if str(device) == "cuda" else device


def _placed(results, device):
    for tensor in tensors_in(results) if device.type == "cuda" else ():
        tensor.untyped_storage().place = device
    return results


class Placement(TorchFunctionMode):
    """`streams` gathers those that were given work outside a capture."""

    def __init__(self, streams):
        super().__init__()
        self.streams = streams

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, dict(options or {})
        if name in ONLY_ASKS:
            return function(*arguments, **options)
        # A deep copy's other argument is all that it has copied so far, which is slow to search.
        given = tensors_in(arguments[:1] if name == "__deepcopy__" else (arguments, options))
        place = place_of(given[0]) if given else CPU
        answers = {"device": place, "is_cuda": place.type == "cuda", "is_cpu": place == CPU}
        if name == "__get__" and function.__self__.__name__ in answers:
            return answers[function.__self__.__name__]

        gpus = {device for device in map(place_of, given) if device.type == "cuda"}
        if gpus and not current.capture and name not in ("__get__", "dim"):
            self.streams.add(current.stream)
        if name in ("to", "cpu"):
            return _moved(*arguments, *[CPU] * (name == "cpu"), **options)
        if gpus and name not in MAY_MIX_DEVICES:
            places = gpus | {place_of(tensor) for tensor in given if tensor.ndim}
            assert len(places) == 1, f"{name} mixes devices"
            assert name not in ("numpy", "__array__"), "NumPy cannot see a GPU"
            (place,) = places
        if options.get("device") is not None:
            place = resolved(options["device"])
            options["device"] = CPU if place.type == "cuda" else place
        assert not (name == "tolist" and current.capture), "reading would break a capture"
        options.pop("pin_memory", None)
        results = function(*arguments, **options)
        return results if name == "__set__" else _placed(results, place)


def _moved(tensor, *arguments, copy=False, **options):
    device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
    like = tensors_in(arguments)
    goal = place_of(like[0]) if like else resolved(device or place_of(tensor))
    travels = goal != place_of(tensor)
    assert not (travels and current.capture), "a transfer would break a capture"
    home = CPU if goal.type == "cuda" else goal
    layout = layout or torch.preserve_format
    return _placed(tensor.to(home, dtype, copy=copy or travels, memory_format=layout), goal)
