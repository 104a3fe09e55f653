"""What the two ends of a connection send each other."""

import msgspec

SEGMENT_BYTES = 1448


class Segment(msgspec.Struct, gc=False):
    """A run of the stream's bytes, and what its sender knows of it."""

    start: int  # its offset in the stream
    end: int  # a FIN counts as a byte
    data: bytes
    fin: bool
    turn: int = 0  # its place in the order of sending, when last sent
    sent_at: float = 0.0
    resent: bool = False
    held: bool = False  # the receiver has it, behind a gap
    lost: bool = False


class Ack(msgspec.Struct, gc=False):
    """What every packet, with data or without, says of the stream that goes the other way."""

    received: int  # all before this offset has arrived
    held: tuple[tuple[int, int], ...]  # the ranges that wait behind a gap (SACK)
    duplicate: bool  # the packet that it answers had arrived before (D-SACK)
    sent_at: float
    echo: float  # the `sent_at` of the latest packet to arrive in order
