"""Events as JSON lines on stderr. They hold offsets and counts, never a message's contents."""

import logging
from datetime import UTC, datetime

import orjson
from aiokafka.errors import KafkaError


class _Events:
    """Logs a fixed phrase and named values."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger

    def info(self, event: str, **values: object) -> None:
        self._logger.info(event, extra={"values": values})

    def warning(self, event: str, **values: object) -> None:
        self._logger.warning(event, extra={"values": values})

    def error(self, event: str, error: BaseException | None = None, **values: object) -> None:
        self._logger.error(event, exc_info=error, extra={"values": values})


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            **getattr(record, "values", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line, default=str, option=orjson.OPT_UTC_Z).decode()


log = _Events(logging.getLogger("oddsmith"))


def _soften(record: logging.LogRecord) -> bool:
    """A fenced producer's leftovers and a late keepalive are errors to the libraries, but need nobody."""
    fenced = record.name == "asyncio" and record.exc_info and isinstance(record.exc_info[1], KafkaError)
    if fenced or "keepalive is not responding" in str(record.msg):
        record.levelname, record.exc_info = "WARNING", None
    return True


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    handler.addFilter(_soften)
    # Below a warning, the libraries log whole records.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("oddsmith").setLevel(logging.INFO)
    logging.captureWarnings(True)
