#!/usr/bin/python3
"""Prints the strongest bins in the mean power spectrum of one VITA-49 (or DIFI) I/Q stream."""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import nicd


def sample_runs(payloads: nicd.Spans, bits: int) -> Iterator[NDArray[np.complex64]]:
    """Yields a row of samples for each signal data packet, in groups of one layout."""
    payloads = payloads[payloads.lengths >= 4]
    headers = np.ascontiguousarray(payloads.rows(4)).view(">u4")[:, 0].astype(np.int64)
    headers &= ~0xf0000  # The packet count.
    for header in np.unique(headers).tolist():
        kind, words = header >> 28, header & 0xffff
        if kind > 1:  # Context, command or extension.
            continue
        # After the header: stream id, class id, whole seconds and fractional seconds, if present.
        first = (1 + kind + 2 * (header >> 27 & 1) + bool(header >> 22 & 3)
                 + 2 * bool(header >> 20 & 3))
        last = words - (header >> 26 & 1)  # Before the trailer.
        chosen = payloads[(headers == header) & (payloads.lengths >= 4 * words)]
        if first < last and len(chosen):
            pairs = chosen.rows(4 * words)[:, 4 * first:4 * last].view(f">i{bits // 8}")
            yield (pairs.astype(np.float32) / np.float32(2 ** (bits - 1))).view(np.complex64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flow")
    parser.add_argument("--rate", type=float, required=True, help="samples a second")
    parser.add_argument("--bits", type=int, choices=(8, 16), default=16, help="of I, and of Q")
    parser.add_argument("--bins", type=int, default=256, help="at most the samples in a packet")
    arguments = parser.parse_args()
    bins = arguments.bins
    if not 4 <= bins <= 65536 or not arguments.rate > 0:
        parser.error("--bins is from 4 to 65536, and --rate is above 0")

    window = np.hanning(bins) / np.hanning(bins).sum()
    power = np.zeros(bins)
    packets = transforms = 0
    try:
        with nicd.Reader(arguments.flow) as reader:
            print(f"listening on {arguments.flow}", file=sys.stderr)
            for item in reader.batches():
                if not isinstance(item, nicd.Batch):
                    print(item, file=sys.stderr)
                    continue
                payloads = item.udp.payloads
                if not payloads.whole.all():
                    sys.exit("packets are chained: add the flow with a larger --stride")
                # No transform spans two packets, so a loss cannot smear the spectrum.
                for samples in sample_runs(payloads, arguments.bits):
                    blocks = samples[:, :samples.shape[1] // bins * bins].reshape(-1, bins)
                    power += (np.abs(np.fft.fft(blocks * window)) ** 2).sum(axis=0)
                    packets += len(samples)
                    transforms += len(blocks)
    except KeyboardInterrupt:
        pass
    except nicd.Error as error:
        sys.exit(str(error))

    if transforms == 0:
        sys.exit(f"no signal data packet had {bins} samples")
    print(f"{packets} data packets, {transforms} transforms")
    frequencies = np.fft.fftfreq(bins, 1 / arguments.rate)
    decibels = 10 * np.log10(power / transforms + 1e-20)
    for index in np.argsort(-power)[:5]:
        print(f"{frequencies[index]:+.0f} Hz {decibels[index]:.1f} dBFS")


if __name__ == "__main__":
    main()
