#!/usr/bin/python3
"""Saves an SLS detector's 16-bit frames as PNG images, in which lost packets are red."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib import colormaps, image  # type: ignore

import nicd

parser = argparse.ArgumentParser(description=__doc__, epilog="The defaults are a Jungfrau's.")
parser.add_argument("flow")
parser.add_argument("directory", type=Path)
parser.add_argument("--rows", type=int, default=512)
parser.add_argument("--columns", type=int, default=1024)
parser.add_argument("--packets", type=int, default=128, help="in a frame")
arguments = parser.parse_args()
shape, packets = (arguments.rows, arguments.columns), arguments.packets
if min(*shape, packets) < 1 or shape[0] * shape[1] % packets != 0:
    parser.error("the pixels of a frame must divide evenly among its packets")
pixels = shape[0] * shape[1] // packets


def save(chunk: nicd.Chunk) -> None:
    lost = np.repeat(~chunk.present, pixels).reshape(shape)
    frame = np.ma.masked_array(chunk.data, lost)  # type: ignore
    image.imsave(arguments.directory / f"frame-{chunk.number}.png", frame,
                 cmap=colormaps["gray"].with_extremes(bad="red"))
    print(f"frame {chunk.number}: {chunk.missing} packets lost")


try:
    arguments.directory.mkdir(parents=True, exist_ok=True)
    with nicd.Assembler(arguments.flow, nicd.Protocol("sls", parts=packets), slot_bytes=2 * pixels,
                        memory=[np.empty(shape, "<u2") for _ in range(8)]) as assembler:
        print(f"listening on {arguments.flow}", file=sys.stderr)
        with suppress(KeyboardInterrupt):
            for each in assembler:
                save(each)
        for each in assembler.flush():
            save(each)
        counts = assembler.counts()
except (nicd.Error, OSError) as error:
    sys.exit(str(error))
print(f"{counts.lost_on_network} packets lost on the network, {counts.lost_in_nicd} in nicd; "
      f"{counts.malformed} did not fit the frames")
