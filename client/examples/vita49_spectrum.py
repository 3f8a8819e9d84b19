#!/usr/bin/python3
"""The mean power spectrum of one VITA 49 (or DIFI) I/Q stream, until Ctrl-C."""

import argparse
import sys
from contextlib import suppress

import numpy as np

import nicd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("flow")
parser.add_argument("--rate", type=float, required=True, help="samples a second")
parser.add_argument("--bits", type=int, choices=(8, 16), default=16, help="of I, and of Q")
parser.add_argument("--bins", type=int, default=256, help="at most the samples in a packet")
parser.add_argument("--plot", metavar="FILE", help="draw it, with Matplotlib")
arguments = parser.parse_args()
bins, width = arguments.bins, arguments.bits // 8
if not 4 <= bins <= 4096 or not arguments.rate > 0:
    parser.error("--bins is from 4 to 4096, and --rate is above 0")

window = np.hanning(bins) / np.hanning(bins).sum() / 2 ** (arguments.bits - 1)
power = np.zeros(bins)
transforms = 0


def accumulate(chunk: nicd.Chunk) -> None:
    """No transform spans two packets, so a loss cannot smear the spectrum."""
    global power, transforms
    block = 2 * width * bins
    whole = np.arange(1, chunk.data.shape[1] // block + 1) * block <= chunk.lengths[:, None]
    blocks = chunk.data[:, :whole.shape[1] * block].reshape(*whole.shape, block)[whole]
    samples = blocks.view(f">i{width}").astype(np.float32).view(np.complex64)
    power += (np.abs(np.fft.fft(samples * window)) ** 2).sum(axis=0)
    transforms += len(blocks)


try:
    with nicd.Assembler(arguments.flow, "vita49", slot_bytes=9000, numbers=64) as assembler:
        print(f"listening on {arguments.flow}", file=sys.stderr)
        with suppress(KeyboardInterrupt):
            for each in assembler:
                accumulate(each)
        for each in assembler.flush():
            accumulate(each)
        counts = assembler.counts()
except nicd.Error as error:
    sys.exit(str(error))
if transforms == 0:
    sys.exit(f"no signal data packet had {bins} samples")

print(f"{transforms} transforms, {counts.lost} packets lost")
frequencies = np.fft.fftshift(np.fft.fftfreq(bins, 1 / arguments.rate))
decibels = np.fft.fftshift(10 * np.log10(power / transforms + 1e-20))
for index in np.argsort(-decibels)[:5]:
    print(f"{frequencies[index]:+.0f} Hz {decibels[index]:.1f} dBFS")
if arguments.plot:
    from matplotlib.figure import Figure  # type: ignore
    figure = Figure(layout="tight")
    axes = figure.add_subplot(xlabel="Offset (kHz)", ylabel="Power (dBFS)")
    axes.plot(frequencies / 1e3, decibels)
    figure.savefig(arguments.plot)
