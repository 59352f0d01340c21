"""What a comparison is asked to do, apart from how to read its table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from shrinklab.analytic.base import InputError
from shrinklab.analytic.posterior import tail_of
from shrinklab.models.settings import SamplingSettings

type Progress = Callable[[str], None]


def no_progress(status: str) -> None:
    """The default: say nothing."""


@dataclass(frozen=True, kw_only=True)
class Request:
    settings: SamplingSettings = field(default_factory=SamplingSettings)
    methods: str | Sequence[str] | None = None
    mcmc: bool = True
    level: float = 0.95
    threshold: float | None = None  # as shown: a ratio, where ratios are
    best: str = "highest"
    versus: str | None = None
    joint_draws: int | None = None

    def __post_init__(self) -> None:
        tail_of(self.level)
        if self.joint_draws is not None and self.joint_draws < 1:
            raise InputError(f"joint draws must be at least 1, not {self.joint_draws}")
        if self.best not in ("highest", "lowest"):
            raise InputError(f"best must be highest or lowest, not {self.best!r}")
