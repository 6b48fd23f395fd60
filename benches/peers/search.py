"""Time FAISS's flat index on random vectors, one query at a time, as `vlm bench search` does.

python benches/peers/search.py [--items 100000]
"""

import argparse
import json

import faiss
import numpy as np

from timing import median_seconds

WIDTH = 768


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--items", type=int, default=100_000)
    vectors = np.random.default_rng(0).random((parser.parse_args().items + 1, WIDTH), np.float32) - 0.5
    index = faiss.IndexFlatIP(WIDTH)
    index.add(vectors[1:])
    print(json.dumps({"engine": "faiss", "per_s": round(1 / median_seconds(lambda: index.search(vectors[:1], 10)), 1)}))


if __name__ == "__main__":
    main()
