"""JSON that every parser reads."""

import json
import math
from typing import Any


def json_text(data: Any) -> str:
    return json.dumps(_finite(data))


def _finite(data: Any) -> Any:
    """JSON has no infinity, so that becomes null."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
