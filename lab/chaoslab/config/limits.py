"""The bounds of a scenario, far from real use, so that a slip is refused before anything runs."""

FILE_BYTES = 1_000_000
KEY_PARTS = 32  # of one dotted key
NAME_LENGTH = 100
DESCRIPTION_LENGTH = 10_000

DEVICES = 100_000
OPERATIONS = 1_000_000  # over all devices
PROGRESS_EVENTS = 10_000
FAULTS = 1_000
FAULT_HITS = 10_000_000  # faults times the devices that each one hits
STRATEGIES = 100
EXPECT_TABLES = 1_000
RETRIES = 1_000_000
CAPACITY = 1_000_000
ATTEMPTS = 100
MESSAGES = 10_000  # from the person, in one operation
MESSAGE_BYTES = 2_000
UPLOAD_BYTES = 100_000_000
UPLOAD_BYTES_IN_ALL = 2_000_000_000  # the link holds an upload in memory
SWEPT_KEYS = 2
SWEEP_POINTS = 400
RUNS = 10_000  # in one command, whose report holds them all in memory
METRIC_VALUE = 10**15

LONGEST_TIME = 7 * 86_400.0
LONGEST_RTT = 60.0
SHORTEST_INTERVAL = 0.01  # a timer that repeats any faster leaves the run spinning

BANDWIDTH = 1e3, 1e12
MOST_POWER = 20.0
