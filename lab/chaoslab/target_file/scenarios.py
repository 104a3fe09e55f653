"""The names of the scenarios of `verify`, which a target file may accept."""

# In the order of the report, each with what happens in it.
SCENARIOS = {
    "lost-response": "The answer to a submit is lost, and the app sends it again",
    "double-tap": "The person taps twice",
    "nat-drop": "The app's connections go silent while the job runs",
    "handover": "The device changes network while the job runs",
    "suspend": "The app is frozen until after the job's end",
    "kill": "The app is killed while the job runs, and opened again",
    "outage": "The gateway drops its streams, and answers 502 for a while",
    "packet-loss": "30% of packets are lost while the job runs",
    "restart": "The server is killed, and started again",
    "day-away": "The app is killed, and opened again 23 hours later",
    "hunt": "Random faults are aimed at the submit, the subscription and the job's end",
}
# These need the virtual clock, and so an `app`.
APP_SCENARIOS = ("day-away", "hunt")
