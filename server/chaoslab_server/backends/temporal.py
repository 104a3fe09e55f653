"""The record of Temporal."""

from chaoslab_server.backends.record import Backend, Launch, ServeOption, ServerProgram


def _launch(host: str, port: int) -> Launch:
    arguments = [
        *("server", "start-dev", "--headless", "--ip", host, "--port", str(port)),
        *("--db-filename", "temporal.db"),
        *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
        *("--disable-config-env", "--disable-config-file"),
    ]
    return Launch(arguments, options={"temporal": f"{host}:{port}"})


BACKEND = Backend(
    "temporal",
    "Temporal",
    queue_module="temporal_queue",
    extra="temporal",
    modules=("temporalio",),
    options=(
        ServeOption(
            "temporal", "HOST:PORT", "its front end.", example="127.0.0.1:7233", usual_port=7233
        ),
        ServeOption("namespace", "NAME", "its namespace.", default="default"),
    ),
    program=ServerProgram(
        "Temporal",
        "temporal",
        install="`conda install -c conda-forge temporalio-cli` or `brew install temporal`",
        version_pattern=r"Server ([^,]+)",
        launch=_launch,
    ),
)
