"""What a job did."""

from dataclasses import dataclass, field

MOST_NAMED = 20


@dataclass
class Summary:
    labelled: int = 0
    done_before: int = 0
    failed: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """The first few names, with their causes. The manifest has them all."""
    seconds: float = 0.0
    device: str = ""
    stages: dict[str, float] = field(default_factory=dict)
    """Seconds in each stage. Reading and writing overlap the rest, and are summed over threads."""

    def add_failure(self, name: str, cause: str) -> None:
        self.failed += 1
        if len(self.failures) < MOST_NAMED:
            self.failures[name] = cause

    def timing(self) -> str:
        stages = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in self.stages.items())
        rate = self.labelled / self.seconds
        return f"{self.seconds:.1f} s on {self.device}, {rate:.2f} images/s ({stages or 'no work'})"
