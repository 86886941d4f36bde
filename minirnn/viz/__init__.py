"""See a run and a network: plots, probes, and the HTML report."""
