"""Work made of many small matrix products, which BLAS threads slow down many times over on a busy machine."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_one_thread[**Arguments, Result](work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(work)
    def limited(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with _controller().limit(limits=1, user_api="blas"):
            return work(*arguments, **keywords)

    return limited
