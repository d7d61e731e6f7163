"""The settings of one worker process. None of them can change a decision."""

from worker.settings.section import Section


class KafkaSettings(Section, frozen=True):
    broker: str = "127.0.0.1:9092"


class TopicSettings(Section, frozen=True):
    prefix: str = ""


class WebSettings(Section, frozen=True):
    port: int = 6066


class SnapshotSettings(Section, frozen=True):
    pass
