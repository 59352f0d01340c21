"""Which likelihood a method uses for two arms' counts: their own, or the normal shortcut."""

from shrinklab.analytic.base import InputError, NotApplicable
from shrinklab.analytic.methods import Method
from shrinklab.analytic.settings import EXACT, Settings
from shrinklab.tables.table import Table


def uses_exact(source: Table, method: Method, settings: Settings) -> bool:
    if source.arms is None:
        if settings.likelihood is not None:
            raise InputError(
                f"--likelihood is for two arms' counts of events, which {source.source} does not give."
            )
        return False
    if not method.allows_likelihood(settings.likelihood):
        raise NotApplicable(f"{method.name} is for the normal likelihood only")
    return "likelihood" in method.reads and (settings.likelihood or method.likelihood) == EXACT
