"""The settings of each trial. Optuna is told the finished trials anew each time, so there is no study to store."""

from collections.abc import Sequence

from tilmach.base.errors import InputError
from tilmach.base.extras import import_extra
from tilmach.tasks.learning.card import TaskTrial
from tilmach.tasks.learning.settings import SEARCHED, TaskSettings

# Optuna's default of ten would leave a usual search with no guided trial at all.
_RANDOM_TRIALS = 4


def open_settings(settings: TaskSettings) -> list[str]:
    """Those that a search may change, since the user has not set them."""
    names = [name for name in SEARCHED if name not in settings.model_fields_set]
    if settings.trials > 1 and not names:
        raise InputError("`trials` has nothing to search; leave out the rate, batch size, epochs or weight decay.")
    if settings.trials > 1:
        import_extra("optuna", "optuna")
    return names


def next_settings(settings: TaskSettings, done: Sequence[TaskTrial]) -> TaskSettings:
    """A function of the seed and the finished trials, so an interrupted trial resumes as itself."""
    if not done:
        return settings
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

    ranges: dict[str, BaseDistribution] = {
        "learning_rate": FloatDistribution(1e-5, 1e-4, log=True),
        "batch_size": CategoricalDistribution([8, 16, 32]),
        "epochs": IntDistribution(2, 5),
        "weight_decay": FloatDistribution(0, 0.1),
    }
    space = {name: ranges[name] for name in open_settings(settings)}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        seed = (settings.seed * 1009 + len(done)) % (1 << 32)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in done:
            values = {name: trial.settings[name] for name in space}
            study.add_trial(optuna.create_trial(params=values, distributions=space, value=trial.dev_score))
        return settings.model_copy(update=study.ask(space).params)
    finally:
        optuna.logging.set_verbosity(verbosity)
