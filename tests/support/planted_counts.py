"""Planted counts as a stored measurement, and Python's own reading of Intel's formulas."""

import json
import re
import zlib

from harness import DATA, run_json

PERFMON = DATA / "perfmon"
SECONDS, TSC_HZ, SOCKETS, BOXES = 2.0, 2.1e9, 2, 3
ENERGY = {"UNC_PKG_ENERGY_STATUS": "power/energy-pkg/", "FREERUN_PKG_ENERGY_STATUS": "power/energy-pkg/",
          "FREERUN_DRAM_ENERGY_STATUS": "power/energy-ram/"}


def planted(name):
    """A count that follows from a name."""
    return 6 * (1_000_000 + zlib.crc32(name.encode()) % 9_000_000)


def store(path, model, counts, smt=False):
    """As `stat --format json` would, with each count spread evenly over two CPUs or over the boxes of two sockets."""
    readings = []
    for name, count in counts.items():
        if name.startswith("power/"):
            scopes = [f"socket{socket}" for socket in range(SOCKETS)]
        elif name.startswith("UNC_"):
            scopes = [f"socket{socket}/box{box}" for socket in range(SOCKETS) for box in range(BOXES)]
        else:
            scopes = ["cpu0", "cpu1"]
        readings += [{"event": name, "scope": scope, "value": count / len(scopes), "status": "ok"} for scope in scopes]
    cpus = [{"cpu": cpu, "core": f"socket0/core{0 if smt else cpu}"} for cpu in (0, 1)]
    path.write_text(json.dumps({"machine": {"model": model}, "seconds": SECONDS, "readings": readings,
                                "formula_inputs": {"tsc_hz": TSC_HZ, "sockets": SOCKETS, "smt": smt, "cpus": cpus}}))
    return path


def totals(result):
    return {row["name"]: row["value"] for row in result["metrics"] if row["scope"] == "total"}


def from_file(path, *arguments, **options):
    return run_json("stat", "--from", path, "--perfmon", PERFMON, *arguments, **options)


def intel_metrics(platform):
    (path,) = PERFMON.glob(f"{platform}/metrics/*_metrics*.json")
    return json.loads(path.read_text())["Metrics"]


def counted_event(name):
    """What must be counted for an event of a formula, if anything."""
    if name == "TSC" or name.endswith(":retire_latency"):
        return None
    return ENERGY.get(name) or re.sub(":(perf_metrics|percore|one_unit)", "", name)


def events_of(metrics):
    return sorted({counted_event(event["Name"]) for metric in metrics for event in metric["Events"]} - {None})


class SumOverBoxes(float):
    def __getitem__(self, box):
        return self / BOXES


def python_value(metric, counts, smt, latency=lambda event: None):
    """None if the formula divides by zero, or needs a retire latency that is unknown."""
    constants = {"HYPERTHREADING_ON": smt, "THREADS_PER_CORE": 1 + smt, "SOCKET_COUNT": SOCKETS, "20": 20,
                 "CHAS_PER_SOCKET": BOXES, "CORES_PER_SOCKET": BOXES, "DURATIONTIMEINMILLISECONDS": 1000 * SECONDS,
                 "SYSTEM_TSC_FREQ": TSC_HZ * (SECONDS if metric["Category"] == "TMA" else 1),
                 "system.sockets[0].cpus.count * system.socket_count": 2, "DURATIONTIMEINSECONDS": SECONDS}
    values = {constant["Alias"]: constants[constant["Name"]] for constant in metric["Constants"]}
    values["DURATIONTIMEINSECONDS"] = SECONDS
    for event in metric["Events"]:
        name, alias = event["Name"], event["Alias"]
        if name == "TSC":
            values[alias] = 2 * TSC_HZ * SECONDS
        elif name.endswith(":retire_latency"):
            has_penalty = f" {alias} > = 0" in metric["Formula"]
            values[alias] = latency(name.split(":")[0]) or (-1 if has_penalty else None)
        elif name in ENERGY:
            values[alias] = counts[ENERGY[name]] / (15.6e-6 if "DRAM" in name else 61e-6)
        else:
            share = 1 / (SOCKETS * BOXES) if name.endswith(":one_unit") else 2 if name.endswith(":percore") else 1
            values[alias] = SumOverBoxes(counts[counted_event(name)] * share)
    try:
        return eval(metric["Formula"].replace("> =", ">="), {"__builtins__": {"min": min, "max": max}}, values)
    except (ZeroDivisionError, TypeError):
        return None
