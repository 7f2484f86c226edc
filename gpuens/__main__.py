"""The command line: `python -m gpuens check`."""

import argparse
import sys

from gpuens.check import check_gpu


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpuens")
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="confirm that a GPU gives the CPU's models, bit for bit")
    check.add_argument("--device", type=int, metavar="N", help="the GPU's number (default: the first)")
    index = parser.parse_args().device
    return check_gpu("cuda" if index is None else f"cuda:{index}")


if __name__ == "__main__":
    sys.exit(main())
