"""The optimisation: one epoch at a time, on one process or as one rank of several."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn

from rise_fast.devices import computing_in, float_format
from rise_fast.graphs import Graphed
from rise_fast.settings import TrainSettings
from rise_fast.student.augment import augment
from rise_fast.student.loss import structure_loss
from rise_fast.student.network import Normalise, SINetV2
from rise_fast.student.samples import Samples

GRADIENT_LIMIT = 0.5
STEPS_WORTH_COMPILING = 10_000  # compiling takes as long as 1,200 steps or more
MOST_KINDS_OF_BLOCK = 64


@contextmanager
def _tuned_to_shapes() -> Iterator[None]:
    """Worth it here, where every step has the same shapes, but maybe not for the caller."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with torch._dynamo.config.patch(recompile_limit=MOST_KINDS_OF_BLOCK):
            yield
    finally:
        torch.backends.cudnn.benchmark = before


def _compile_blocks(module: nn.Module) -> None:
    """An encoder repeats a few blocks, which compile in a fraction of the whole network's time."""
    for child in module.children():
        is_block = isinstance(module, nn.Sequential) and any(child.children())
        if is_block and not isinstance(child, nn.Sequential):
            child.compile(dynamic=False)
        else:
            _compile_blocks(child)


class _Objective(nn.Module):
    def __init__(self, network: SINetV2, dtype: torch.dtype) -> None:
        super().__init__()
        self.normalise, self.network, self.dtype = Normalise(), network, dtype

    def forward(self, pictures: Tensor, masks: Tensor) -> Tensor:
        inputs = self.normalise(pictures).contiguous(memory_format=torch.channels_last)
        with computing_in(self.dtype, inputs.device):
            maps = self.network(inputs)
        return structure_loss(maps, masks)


class Trainer:
    """`total` counts the samples of all ranks, and the batch is shared out among them."""

    def __init__(
        self,
        network: SINetV2,
        samples: Samples,
        total: int,
        settings: TrainSettings,
        device: torch.device,
    ) -> None:
        self.network, self._samples, self._settings, self._device = (
            network,
            samples,
            settings,
            device,
        )
        self._rank, ranks = 0, 1
        if distributed.is_initialized():
            self._rank, ranks = distributed.get_rank(), distributed.get_world_size()
        # Batch norm needs two pictures.
        self._batch = max(2, min(settings.batch_size, total) // ranks)
        self.steps_per_epoch = -(-total // (self._batch * ranks))

        objective: Any = _Objective(network, float_format(settings.precision, device))
        objective.to(device, memory_format=torch.channels_last)
        if ranks > 1:
            objective = nn.parallel.DistributedDataParallel(objective)
        on_gpu = device.type == "cuda"
        if on_gpu and self.steps_per_epoch * settings.epochs >= STEPS_WORTH_COMPILING:
            _compile_blocks(network.encoder)
        self._objective = objective
        # A graph reads the rate from a tensor, where it can still be changed.
        rate = torch.tensor(settings.learning_rate, device=device)
        self._optimiser = torch.optim.Adam(
            network.parameters(), rate, capturable=on_gpu, fused=True
        )
        self._step: Callable[..., Tensor] = Graphed(self._learn) if ranks == 1 else self._learn

    def learning_rate(self, epoch: int) -> float:
        """Epochs count from 1."""
        return self._settings.learning_rate / (10 if epoch >= self._settings.decay_epoch else 1)

    def epoch(self, epoch: int) -> Iterator[Tensor]:
        """Each step's loss. All chance follows from the seed and the epoch, so a run can resume."""
        seed = hash((self._settings.seed, epoch, self._rank)) % 2**63
        order = torch.randperm(len(self._samples), generator=torch.Generator().manual_seed(seed))
        # The last batch is filled from the start, so that every step has one shape.
        places = torch.arange(self.steps_per_epoch * self._batch) % len(order)
        generator = torch.Generator(self._device).manual_seed(seed)
        self._optimiser.param_groups[0]["lr"].fill_(self.learning_rate(epoch))
        self.network.train()
        for indices in order[places].split(self._batch):
            with _tuned_to_shapes(), computing_in(torch.float32, self._device):
                loss = self._step(*augment(*self._samples.batch(indices), generator))
            yield loss

    def _learn(self, pictures: Tensor, masks: Tensor) -> Tensor:
        self._optimiser.zero_grad()
        loss = self._objective(pictures, masks)
        loss.backward()
        nn.utils.clip_grad_value_(self.network.parameters(), GRADIENT_LIMIT)
        self._optimiser.step()
        return loss.detach()

    def state(self) -> dict[str, Tensor]:
        tensors = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        weights: dict[str, Tensor] = {}
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            owner, _, name = key.partition(".")
            if owner == "network":
                weights[name] = value
            else:
                index, _, name = name.partition(".")
                moments.setdefault(int(index), {})[name] = value
        self.network.load_state_dict(weights)
        # The fused optimiser needs the moments in their weights' layout.
        parameters = list(self.network.parameters())
        for number, own in moments.items():
            for name in ("exp_avg", "exp_avg_sq"):
                own[name] = torch.empty_like(parameters[number]).copy_(own[name])
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
