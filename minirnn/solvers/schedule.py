"""Learning-rate schedules: functions of the step t = 1, 2, ... that multiply the rate."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WarmupDecay:
    """Rise for `warmup` steps, hold, then fall in a line over the last share `decay` of `steps`."""

    steps: int
    warmup: int = 20
    decay: float = 0.6

    def __call__(self, t: int) -> float:
        rise = t / max(self.warmup, 1)
        fall = (self.steps + 1 - t) / max(self.decay * self.steps, 1)
        return max(0.0, min(rise, 1.0, fall))
