"""The compiled module. Arrays cross as DLPack capsules; use `rise_fast.ops`, which checks them."""

type _Capsule = object

CUDA_ARCHITECTURES: str
MAX_VIEWS: int
SMOOTH_MARGIN: int
SMOOTH_PLANES: int

def padded(count: int, /) -> int: ...
def split_workspace(patches: int, /) -> int: ...
def pick_workspace(patches: int, width: int, /) -> int: ...
def diffuse_workspace(patches: int, /) -> int: ...
def cpu_levels() -> list[str]: ...
def cpu_features() -> list[str]: ...
def cuda_device_count() -> int: ...

class _Kernels:
    def unit_rows(
        self, features: _Capsule, unit: _Capsule, lengths: _Capsule, slots: int, first: int, /
    ) -> None: ...
    def split(
        self,
        cosines: _Capsule,
        lengths: _Capsule,
        workspace: _Capsule,
        masks: _Capsule,
        embeddings: _Capsule,
        eigenpairs: _Capsule,
        tolerance: float,
        /,
    ) -> None: ...
    def pick(
        self,
        unit: _Capsule,
        lengths: _Capsule,
        masks: _Capsule,
        workspace: _Capsule,
        similarities: _Capsule,
        crossings: _Capsule,
        prototypes: _Capsule,
        places: _Capsule,
        /,
    ) -> None: ...
    def vote(
        self, similarities: _Capsule, shares: _Capsule, foreground: int, k: int, /
    ) -> None: ...
    def upsample(
        self, soft_map: _Capsule, out: _Capsule, align_corners: bool, threshold: float, /
    ) -> None: ...
    def diffuse(
        self,
        cosines: _Capsule,
        maps: _Capsule,
        workspace: _Capsule,
        out: _Capsule,
        temperature: float,
        /,
    ) -> None: ...
    def crop(self, pictures: list[_Capsule], boxes: _Capsule, out: _Capsule, /) -> None: ...
    def paste(
        self,
        wholes: _Capsule,
        crops: _Capsule,
        boxes: _Capsule,
        out: _Capsule,
        crop_weight: float,
        /,
    ) -> None: ...
    def smooth(
        self, pictures: _Capsule, maps: _Capsule, workspace: _Capsule, rounds: int, /
    ) -> int: ...

class Cpu(_Kernels):
    def __init__(self, level: str, threads: int, /) -> None: ...
    def attention(self, qkv: _Capsule, out: _Capsule, /) -> None: ...
    def token_pass(
        self,
        raw: _Capsule,
        token_scales: _Capsule | None,
        column_scales: _Capsule,
        bias: _Capsule,
        stream: _Capsule | None,
        out: _Capsule,
        out_scales: _Capsule | None,
        gelu: bool,
        norm_eps: float,
        /,
    ) -> None: ...

class Cuda(_Kernels):
    def __init__(self, stream: int, /) -> None: ...
    def to_fp8(
        self, rows: _Capsule, out: _Capsule, factor: float, norm_eps: float | None, /
    ) -> None: ...
    def attention_to_fp8(self, qkv: _Capsule, out: _Capsule, factor: float, /) -> None: ...
