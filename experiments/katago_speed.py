"""Times our search beside KataGo's own, with the same network on the same cores, on 9x9.

python experiments/katago_speed.py NETWORK.bin.gz
"""

import re
import subprocess
import sys
from pathlib import Path

import alphazero_jax as az
from alphazero_jax.benchmarks.searches import engine_row
from alphazero_jax.runtime import core_count

_VISITS = 800

if __name__ == "__main__":
    az.start_runtime()
    network, config = sys.argv[1], str(Path(__file__).with_name("katago.cfg"))
    threads = ",".join(str(core_count() * each) for each in (1, 2, 4, 8))
    options = [
        "-boardsize",
        "9",
        "-visits",
        str(_VISITS),
        "-numpositions",
        "5",
        "-threads",
        threads,
    ]
    program = ["katago", "benchmark", "-model", network, "-config", config, *options]
    said = subprocess.run(program, capture_output=True, text=True, check=True).stdout
    rates = re.findall(r"5 / 5 positions, visits/s = ([\d.]+) nnEvals/s = ([\d.]+)", said)
    visits, evaluations = max((float(a), float(b)) for a, b in rates)
    print(f"KataGo: {visits:.0f} visits/s, of which {evaluations:.0f} run the network")
    row = engine_row(9, network, _VISITS)
    print(
        f"Ours: {row.value:.0f} visits/s, all of which do; alone it makes {row.baseline_value:.0f}"
    )
