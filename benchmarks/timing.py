"""Times, memory, R's peers, and the rows of the speed table."""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np


def timed(work):
    """The least CPU time of up to five runs, stopping once they have taken three seconds."""
    times = []
    while len(times) < 5 and sum(times) < 3:
        began = time.process_time()
        result = work()
        _ = result.bse if hasattr(result, "bse") else None
        times.append(time.process_time() - began)
    return min(times), result


def peak_memory(work):
    tracemalloc.start()
    result = work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def in_r(package, script, data=None):
    """The seconds and the numbers that a script prints, or None where R or the package is absent.

    The script finds `data` as d.
    """
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode
    ):
        return None
    with tempfile.TemporaryDirectory() as folder:
        if data is not None:
            data.to_csv(Path(folder) / "data.csv", index=False)
            script = 'd <- read.csv("data.csv")' + script
        (Path(folder) / "peer.R").write_text(script)
        out = subprocess.run(
            ["Rscript", "peer.R"], cwd=folder, capture_output=True, text=True, check=True
        ).stdout
    seconds, *numbers = map(float, out.split())
    return seconds, np.array(numbers)


def row(work, peer, ours, theirs, limit, agree, unit="s"):
    """`limit` is the most that ours may be of theirs."""
    ratio = ours / theirs
    result, target = (f"{ratio:.2f} x", f"at most {limit:g} x")
    if limit < 1:
        result, target = f"{1 / ratio:.3g} x faster", f"{1 / limit:.0f} x faster"
    verdict = "ANSWERS DIFFER" if not agree else "met" if ratio <= limit else "MISSED"
    print(
        f"| {work} | {peer} | {ours:.3g} {unit} | {theirs:.3g} {unit} | {result} | {target} | {verdict} |",
        flush=True,
    )
    return verdict == "met"


def absent(work, peer):
    print(f"| {work} | {peer} | | | | | skipped: the peer or the data are absent |", flush=True)
    return True


def tenfold(name, work, small, larger):
    """Rows for the time and the memory of `work` on each of the `larger` data, which are ten times `small`."""

    def measured(data):
        return timed(lambda: work(data))[0], peak_memory(lambda: work(data))[0] / 1e6

    base = measured(small)
    for what, data in larger.items():
        for ours, own, unit in zip(measured(data), base, ["s", "MB"], strict=True):
            yield row(
                f"{name}, ten times the {what}", f"itself on {len(small):,} rows", ours, own, 12, True, unit
            )
