"""Counts a block of Python, then compares latency sweeps on a simulated machine."""

import pandas

import pmukit

with pmukit.count("task-clock,page-faults") as counter:
    memory = b"x" * (16 << 20)
print(f"{counter['page-faults']:.0f} page faults in {counter['task-clock'] / 1e6:.1f} ms")

shares = {}
for size in ("16K", "8M", "256M"):
    points = pandas.DataFrame(pmukit.sweep(thresholds=[8, 32, 128], workload=f"chase:{size}", machine="sim:haswell-ep"))
    shares[size] = points.set_index("threshold")["share"]
print("Simulated share of loads slower than each threshold:")
print(pandas.DataFrame(shares))
