"""See a run and a network: plots, probes, and the HTML report."""

from minirnn.viz import signals

__all__ = ["signals"]
