"""The lab: scenarios, faults, the link, the gateway and the engines that run them."""
