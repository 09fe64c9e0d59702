"""Running a benchmark's cases on every core."""

import pkgutil

from joblib import Parallel, delayed, parallel_config


def run_all(name, cases):
    """`name` is "module:function", so that workers import it and keep its caches."""
    function = pkgutil.resolve_name(name)
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(n_jobs=-1)(delayed(function)(*case) for case in cases)


def markdown(frame):
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
