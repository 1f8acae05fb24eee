"""Keep the engines from reporting their use to their makers."""

import os

_OPT_OUTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def opt_out() -> None:
    """For this process and those that it starts. What the user has set wins."""
    for name, value in _OPT_OUTS.items():
        os.environ.setdefault(name, value)
