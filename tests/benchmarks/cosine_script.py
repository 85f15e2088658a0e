"""The peer: what people write for themselves. `python cosine_script.py REF TEST`"""

import os
import struct
import sys

import numpy as np


def load(path):
    with open(path, "rb") as file:
        (rank,) = struct.unpack("<i", file.read(4))
        shape = struct.unpack(f"<{rank}i", file.read(4 * rank))
        return np.fromfile(file, np.float32).reshape(shape)


def main(ref_folder, test_folder):
    for name in sorted(os.listdir(ref_folder)):
        ref = load(os.path.join(ref_folder, name)).astype(np.float64).ravel()
        test = load(os.path.join(test_folder, name)).astype(np.float64).ravel()
        cosine = np.dot(ref, test) / (np.linalg.norm(ref) * np.linalg.norm(test))
        diff = np.abs(ref - test)
        print(f"{name:30} cos {cosine:.6f}  max {diff.max():.3e}  mean {diff.mean():.3e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
