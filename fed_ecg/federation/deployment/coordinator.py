"""A federation's life: a cycle, its version, delivering that, and a new cycle when there is news."""

import time
from dataclasses import asdict

from flwr.serverapp import Grid

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment import transport
from fed_ecg.federation.deployment.attendance import Attendance
from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.federation.deployment.journal import Journal
from fed_ecg.federation.deployment.status import LEARNING_HAS_ENDED, write_status
from fed_ecg.federation.deployment.transport import Dropped, NoQuorum, Patience, SecureTransport
from fed_ecg.federation.deployment.versions import Versions
from fed_ecg.federation.guard import Reference, Verdict
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.model.model import Model, load_model
from fed_ecg.progress import log


class Coordinator:
    """Runs the strategy, and keeps its checkpoint, versions and status in the server's folder."""

    def __init__(
        self, folder: ServerFolder, public: Model, reference: Reference | None, patience: Patience
    ) -> None:
        self.folder, self.config, self.patience = folder, folder.config, patience
        self.strategy = PersonalisedStrategy(self.config, public, reference)
        self.journal = Journal.resumed(folder.checkpoint, self.strategy)
        self.versions = Versions(folder)
        self.versions.begin(public)
        accepted = load_model(self.versions.file(self.journal.version))
        self.strategy.accepted = accepted.shared(self.config)
        self.error: str | None = None

    def serve(self, grid: Grid) -> None:
        """Go on until every client has its model, or for ever if the server stays."""
        self.attendance = Attendance(grid, self.folder, self.patience.timeout, self._report)
        self.transport = SecureTransport(
            self.strategy, self.journal, self.attendance, self.patience, self._save
        )
        self._report()
        try:
            while True:
                if self._is_in_cycle:
                    self._run_cycle()
                if not self._deliver_until_a_cycle_is_due():
                    return
                if not self._is_in_cycle:
                    self._begin_cycle()
        except FedEcgError as error:
            self.error = str(error)
            self._report()
            raise

    @property
    def _is_in_cycle(self) -> bool:
        return self.config.rounds.limit > 0 and not self.versions.has_ended(self.journal.cycle)

    def _begin_cycle(self) -> None:
        self.strategy.begin_cycle()
        self.journal.begin_cycle()
        self._save()
        log.info(f"There are new labels: learning goes on from version {self.journal.version}")

    def _run_cycle(self) -> None:
        strategy = self.strategy
        if self.journal.unchecked:
            strategy.accepted = strategy.shared
            reason = "Accepted unchecked, by an earlier release"
            return self._record(Verdict(1, reason, {}, None))
        try:
            strategy.run_cycle(self.transport)
        except Dropped as dropped:
            log.warning(dropped)
            self.transport.give_up_round()
            self._record(Verdict(0, str(dropped), {}, None))
        except NoQuorum as error:
            if self.journal.cycle == 1 or not self.patience.stay:
                raise
            log.warning(f"{error.cause}; the cycle goes on when there is one")
        else:
            assert strategy.verdict
            self._record(strategy.verdict)

    def _record(self, verdict: Verdict) -> None:
        strategy, journal = self.strategy, self.journal
        entry = {
            "cycle": journal.cycle,
            "parent": journal.version,
            "rounds": [strategy.earlier_rounds + 1, strategy.round] if strategy.age else None,
            "members": journal.members,
            "verdict": asdict(verdict),
        }
        model = strategy.shared_model(f"{len(journal.members)} clients") if verdict.step else None
        self.versions.record(entry, model)
        if journal.unchecked:  # those that were served have this very version
            journal.version = self.versions.current
        if strategy.has_spent_epsilon:
            log.info(LEARNING_HAS_ENDED)

    def _deliver_until_a_cycle_is_due(self) -> bool:
        """Serve each client whenever it comes. Return False when the server's work is done."""
        self._take_up_current_version()
        self.transport.admit()
        announced = None
        while True:
            self.strategy.deliver(self.transport)
            awaited = [name for name in self.folder.names() if name not in self.journal.served]
            if not awaited and not self.patience.stay:
                log.info(f"Every client has its model. A newcomer can use {self.folder.shared}")
                return False
            if (state := (self.journal.version, ", ".join(awaited) or "newcomers")) != announced:
                log.info("Serving version {} to {}".format(*state))
            announced = state
            time.sleep(transport.IDLE_SECONDS)
            if self.versions.current != self.journal.version:
                self._take_up_current_version()
            self.transport.admit()
            if self._is_cycle_due:
                return True

    def _take_up_current_version(self) -> None:
        """It is new, or the same as before, or one that the operator has gone back to."""
        number, model = self.versions.publish()
        if number != self.journal.version:
            if self._is_in_cycle:  # which has been waiting for a quorum
                self._run_cycle()
            self.journal.version, self.journal.served = number, []
        self.strategy.accepted = model.shared(self.config)
        self.attendance.forget("final")
        self._save()

    @property
    def _is_cycle_due(self) -> bool:
        if not (self.patience.stay and self.config.rounds.limit and self.transport.has_quorum):
            return False
        may_learn = self.transport.has_news and not self.strategy.has_spent_epsilon
        return may_learn or self._is_in_cycle

    def _save(self) -> None:
        self.journal.write(self.folder.checkpoint, self.strategy)
        self._report()

    def _report(self) -> None:
        strategy, journal = self.strategy, self.journal
        write_status(
            self.folder,
            connected=sorted(visit.name for visit in self.attendance.visits),
            served=journal.served,
            served_version=journal.version,
            cycle=journal.cycle,
            earlier_rounds=strategy.earlier_rounds,
            rounds=journal.history,
            ending=strategy.ending() if strategy.over else None,
            error=self.error,
        )
