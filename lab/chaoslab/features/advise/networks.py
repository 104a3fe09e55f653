"""Named networks. Every figure here is an assumption, and is printed as one."""

from dataclasses import dataclass, field

from chaoslab.network.settings import Network


@dataclass(frozen=True)
class Preset:
    link: Network
    cellular: bool = False
    mean_gaps: dict[str, float] = field(default_factory=dict)  # seconds between faults


PRESETS = {
    "broadband": Preset(Network(rtt=0.03)),
    "wifi": Preset(Network(rtt=0.05, loss=0.005)),
    "cellular": Preset(
        Network(rtt=0.1, loss=0.01, bandwidth=10e6, nat_idle=300.0),
        cellular=True,
        mean_gaps={"handover": 600.0, "nat-drop": 1200.0},
    ),
    "bad-cellular": Preset(
        Network(rtt=0.3, loss=0.1, bandwidth=1e6, nat_idle=300.0),
        cellular=True,
        mean_gaps={"handover": 120.0, "nat-drop": 240.0},
    ),
}

OTHER_NAMES = {
    **dict.fromkeys(("wired", "ethernet"), "broadband"),
    "wi-fi": "wifi",
    **dict.fromkeys(("mobile", "4g", "lte"), "cellular"),
    **dict.fromkeys(("bad-mobile", "poor-mobile", "poor-cellular"), "bad-cellular"),
}
