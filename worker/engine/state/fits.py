"""The fit and ranker that a tenant has in force, and what its refits hand on to each other."""

from collections.abc import Sequence

from worker.engine.entries import UNTRAINED, Refit
from worker.engine.scoring.calibrator import Calibrator
from worker.engine.state.part import Part
from worker.features.layout import feature_of
from worker.ranker import Ranker
from worker.settings.duration import NEVER
from worker.wire.fit import CONTRADICTED, decode_fit
from worker.wire.outgoing import NO_FIT


class Fits(Part):
    """After any change, or a restore, `bind` makes it ready for scoring."""

    saved = (
        *("fit", "trees", "inputs", "why", "refusal", "since", "conformal_state"),
        *("refitted_at", "fitted_at", "fitted_on", "contested", "unseen"),
    )

    def __init__(self, offset: int) -> None:
        self.fit: bytes | None = None
        """The fit message."""
        self.trees: bytes | None = None
        self.inputs: Sequence[str] = ()
        """The ranker as it is stored, and the features that it reads."""
        self.why = NO_FIT
        """The reason given while there is no fit."""
        self.refusal: bytes | None = None
        """The last fit message, if it was a refusal."""
        self.since = offset
        """A refit on evidence frozen before this log offset is out of date."""
        self.conformal_state = b""
        self.refitted_at = self.fitted_at = 0
        """The clock at the last refit, and at the last one that gave a fit."""
        self.fitted_on = self.contested = self.unseen = 0
        """The last refit's `judged`, `contested` and `unseen`."""
        self.ranker: Ranker | None = None
        self.calibrator: Calibrator | None = None
        self.digest: str | None = None

    @property
    def vouched_at(self) -> int:
        """The fit ages from here, but only once a refit is refused, not while one is merely behind."""
        return self.fitted_at if self.refusal else NEVER

    @property
    def trained(self) -> bool:
        """Whether a ranker is in force that is more than the tenant's own baseline."""
        return self.ranker is not None and self.unseen != UNTRAINED

    def bind(self, shape: str, columns: Sequence[str]) -> None:
        """Pass the fit through the shape gate, and point the ranker at its inputs among `columns`."""
        message = decode_fit(self.fit) if self.fit else None
        self.calibrator = Calibrator(message, shape) if message else None
        self.digest = message.fit if message else None
        self.ranker = self.ranker_over(columns)

    def ranker_over(self, columns: Sequence[str]) -> Ranker | None:
        """None if there is none, or if it reads a feature that these columns lack."""
        features = list(map(feature_of, columns))
        if self.trees is None or not set(self.inputs) <= set(features):
            return None
        return Ranker.loads(self.trees).over(self.inputs, features)

    def accept(self, refit: Refit, now: int) -> bool:
        """Put a refit in force. After most refusals the last fit stays. Says whether it is news."""
        self.changed, self.since = True, refit.evidence + 1
        self.conformal_state, self.contested = refit.state, refit.contested
        self.fitted_on, self.refitted_at = refit.judged, now
        fit, refusal = decode_fit(refit.fit), self.refusal
        if fit.refused:
            self.refusal = refit.fit
            if fit.refused == CONTRADICTED:
                self.withdraw(NO_FIT)
            return refusal is None or decode_fit(refusal).refused != fit.refused
        self.fit, self.trees, self.inputs = refit.fit, refit.ranker, refit.inputs
        self.refusal, self.fitted_at, self.unseen = None, now, refit.unseen
        return refusal is not None or fit.fit != self.digest

    def withdraw(self, why: int) -> None:
        """Drop the fit, with the ranker that it maps."""
        self.changed, self.why, self.contested = True, why, 0
        self.fit = self.trees = None

    def outdate(self, offset: int) -> None:
        """Drop any refit that began before this log offset."""
        self.changed, self.since = True, offset

    def hasten(self) -> None:
        """Make a refit due."""
        self.changed, self.refitted_at = True, 0
