"""Finds the decoder for a response that the proxy is passing on."""

import h11

from chaoslab_clients.http.coding import Decoder


def decoder_of(head: h11.Response) -> Decoder:
    return Decoder(dict(head.headers).get(b"content-encoding", b"").decode("latin-1"))
