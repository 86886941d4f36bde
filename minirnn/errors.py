"""What stops a command without being a bug."""

from pathlib import Path


class InputError(ValueError):
    """A file, option or setting is unusable. The message is one line that names the cause.

    An option is named by its keyword in backticks, which the command line turns into its flag.
    """


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which was saved first."""

    def __init__(self, run: Path, step: int, signal_number: int) -> None:
        super().__init__(f"Saved step {step}. To go on: minirnn.resume({str(run)!r})")
        self.run, self.step, self.signal_number = run, step, signal_number
