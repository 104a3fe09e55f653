"""Locust, which starts a user for each device of a live run and keeps statistics."""

# From the lab, through Locust, to the devices' process.
SETTINGS_VARIABLE = "CHAOSLAB_HOST_SETTINGS"
HOME_VARIABLE = "CHAOSLAB_HOME"  # the user's own, which Locust is not given
