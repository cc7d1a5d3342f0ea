"""One call of Snakemake: its settings, what it is asked for, its admission and its plan."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from evenslice.config.loading import Layer, datasets_in, validate
from evenslice.config.settings import Settings
from evenslice.errors import EvensliceError, explained
from evenslice.exports.orders import Order, order_for
from evenslice.forgetting import intake
from evenslice.journal import receipts
from evenslice.journal.history import History
from evenslice.learners import hardware
from evenslice.plan.survey import Survey
from evenslice.plan.tasks import Plan
from evenslice.runner import admission, configuration, internals, notices, served_names
from evenslice.runner.interrupts import stop_on_signals
from evenslice.steps.job import Job
from evenslice.store import files, paths

# The rules that make no use of the plan.
NO_TOUCH = "--touch cannot bring these files up to date. Leave it out."
READING_RULES = ("infer_schema", "read_parts", "read_export")
EARLY_RULES = (*READING_RULES, "judge_export", "plan_jobs")


class Invocation:
    # That of this process, for the progress bar and the commands.
    current: "Invocation | None" = None
    # Set by a command that has served models rebuilt from their last valid settings.
    stored_survey: Survey | None = None
    # `forget` runs no query while the stored records will do, so that it need not wait for one.
    spares_queries = False

    def __init__(self, workflow: Any, config: dict[str, Any], rules: Any, checkpoints: Any) -> None:
        self.workflow, self.config = workflow, config
        self.rules, self.checkpoints = rules, checkpoints
        self.is_main: bool = workflow.is_main_process
        self.is_admitted = self.is_planned = self.has_failed = False
        # The journal's length when the run began.
        self.first_line = 0
        self._layers: list[Layer] = []
        # By dataset, once the run is admitted.
        self.orders: dict[str, Order] = {}
        self.on_admission: Callable[[], None] = lambda: None
        self._apply_limits: Callable[[Iterable[str]], None] = lambda wanted: None
        with explained():
            self.settings = self._find_settings()
        Invocation.current = self

    def _find_settings(self) -> Settings | None:
        """None in a job of the user's own that runs before any of ours."""
        if not self.is_main:
            with suppress(EvensliceError):
                configuration.fill_config(self.workflow, self.config)  # for the user's rules
            with suppress(files.DamagedFile):
                return self.survey.settings
            return None
        if self.stored_survey:
            return self.stored_survey.settings
        given: dict[str, Any] = {}
        try:
            given, self._layers = configuration.given_in(self.workflow, self.config)
            return validate(given, self._layers)
        except EvensliceError:
            if not self.workflow.output_settings.dryrun:
                admission.erase_without_a_run(datasets_in(given))
            raise

    @property
    def device(self) -> str:
        if not self.settings:
            return "cpu"
        asked = self.settings.compute.device
        return hardware.choose_device(asked) if self.is_main else self.survey.device

    @property
    def only_describes(self) -> bool:
        """As --dag, --rulegraph, --summary and --report do."""
        return self.workflow.executor_plugin is None

    @property
    def executes(self) -> bool:
        return not (self.only_describes or self.workflow.dryrun or self.workflow.touch)

    @property
    def stops_at_once(self) -> bool:
        """Without our profile, Snakemake must be left to release its lock after a signal."""
        return self.executes and not self.workflow.execution_settings.lock

    def named(self, *rules: str) -> set[str]:
        """Our rules' names in this workflow, which may have renamed them."""
        return {getattr(self.rules, rule).rule.name for rule in rules}

    @property
    def targets(self) -> set[str]:
        return set(self.workflow.dag_settings.targets or [self.workflow.default_target])

    @property
    def serves(self) -> bool:
        """Whether it is to bring every served model up to date."""
        asked = self.workflow.dag_settings
        is_whole = not (asked.until or asked.omit_from)
        return is_whole and bool(self.targets & self.named("all", "report", "serve"))

    @cached_property
    def survey(self) -> Survey:
        """A cluster job reads the Snakefile again, and takes the run's survey as it is."""
        if not self.is_main:
            return Survey.from_dict(Job("").intent.survey)
        if old := self.stored_survey:
            schemas = old.schemas or admission.survey_of(old.settings, old.names).schemas
            return replace(Survey.take(old.settings, old.names, old.schemas), schemas=schemas)
        assert self.settings
        others = self.targets - self.named("serve")
        if not others and not self.settings.serve:
            raise EvensliceError(
                "The config serves nothing. Add serve: {NAME: {study: STUDY, arm: ARM}}."
            )
        only_served = all(one.startswith(f"{paths.SERVED}/") for one in others)
        names = self.settings.served_studies if only_served else self.settings.all_studies
        return admission.survey_of(self.settings, list(names))

    @cached_property
    def run(self) -> str:
        """Admits the run when Snakemake first needs the plan, and so knows its targets.

        Returns the folder of the checkpoint's output. If planning is due in a dry run, that is one
        which does not exist.
        """
        if not self.is_main:
            return "current"
        with explained():
            self._check_options()
            is_due = self._admit()
            if is_due and self.workflow.touch:
                raise EvensliceError(NO_TOUCH)
        late = {rule.name for rule in self.workflow.rules if self._is_ours(rule.name)}
        late -= self.named(*EARLY_RULES)
        self._apply_limits = internals.postpone_limits(self.workflow, late)
        self.on_admission()
        run = "preview" if is_due and not self.executes else "current"
        if is_due:
            internals.insist_on(self.workflow, f"{paths.RUN}/{run}/planned.json")
        return run

    def _is_ours(self, name: str) -> bool:
        pipeline = self.workflow.get_rule(name).module_globals.get("pipeline")
        return getattr(pipeline, "invocation", None) is self

    def _check_options(self) -> None:
        if self.rules.write_report.rule.output.summary != paths.SUMMARY:
            raise EvensliceError(
                "evenslice keeps its files in fixed folders, so its module takes no prefix or "
                "default storage. Choose the working folder with --directory."
            )
        if self.executes and self.workflow.execution_settings.no_hooks:
            raise EvensliceError("evenslice reports errors from hooks. Leave out --no-hooks.")

    def _admit(self) -> bool:
        own = self.settings.datasets if self.settings and not self.stored_survey else {}
        if self.stops_at_once:
            stop_on_signals()
        history = admission.take_folder(own) if self.executes else intake.open_history(own)
        self.is_admitted, self.first_line = True, history.chain.head[0]
        try:
            if history.failure:
                raise history.failure
            if self.executes:
                receipts.write_missing(history)
            if self.settings and own:
                served_names.claim(self.settings, self._layers, writes=self.executes)
            self.orders = {
                name: self._order(history, name, bool(own)) for name in self.survey.datasets
            }
            return admission.admit(history, self.survey, self.orders)
        except (EvensliceError, OSError):
            if self.executes:
                admission.erase_without_a_run(own)
            raise

    def _order(self, history: History, name: str, is_own: bool) -> Order:
        asked = self.workflow.dag_settings
        afresh = asked.forceall or not self.named(*READING_RULES).isdisjoint(asked.forcerun)
        order = order_for(history, self.survey, name, is_own, afresh, self.spares_queries)
        order.rivals *= "worse" not in admission.waived()
        order.cores = self.workflow.cores if self.executes and self.workflow.local_exec else 1
        return order

    @cached_property
    def plan_key(self) -> str:
        return Job("").planned.key

    @cached_property
    def plan(self) -> Plan:
        return Plan.read(self.plan_key)

    def planned(self) -> Plan:
        """The plan, once Snakemake's checkpoint has passed."""
        if self.is_main and not self.is_planned:
            self.checkpoints.plan_jobs.get(run=self.run)
            self.is_planned = True
            self.has_failed |= self.executes and notices.show_messages()
            internals.judge_again_after(self.workflow, f"{paths.RUN}/{self.run}/planned.json")
            self._apply_limits(self._wanted())
        return self.plan

    def _wanted(self) -> Iterable[str]:
        yield from self.plan.outstanding()
        yield from (paths.published(f"results/{study}") for study in self.plan.summaries())
        yield from (paths.published(f"served/{name}") for name in self.plan.bundles())
        yield from (paths.PICTURES, paths.SUMMARY)
