"""What can go wrong between oddsmith and Kafka."""

from worker.errors import OddsmithError


class Interrupted(OddsmithError):
    """Kafka did not answer, or a commit failed or is in doubt. Taking the partition again may mend it."""


class TopicError(OddsmithError):
    """A topic is not as oddsmith left it. Only a person can decide how to go on."""


class Unreadable(OddsmithError):
    """A batch of records is as it was written, but cannot be decoded, or not within the limits."""


class UpgradeError(OddsmithError):
    """The log belongs to another engine version."""
