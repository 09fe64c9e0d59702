"""Inputs of any size for the timing benchmarks."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import corpora, zoo

WORDS = "help people please news video victims dead fire police today".split()
COLUMNS = {"text": "text", "label": "label", "date": "date"}


def rows(count, data, tweets_per_text=1, seed=0):
    """Crisis tweets, redrawn and numbered once they run out. Long texts join several."""
    frame, rng = corpora.load("crisis", data), np.random.default_rng(seed)
    frame = frame.sample(count, replace=count > len(frame), random_state=rng).reset_index(drop=True)
    texts = frame.text
    for _ in range(tweets_per_text - 1):
        texts = texts + " " + frame.text.sample(frac=1, random_state=rng).to_numpy()
    if count > 28_000:
        texts = texts + " " + pd.Series(seed * count + frame.index).astype(str)
    return frame.assign(text=texts, date=pd.to_datetime(frame.date))


def model(data):
    train = rows(14_000, data, seed=99)
    return zoo.build("logistic", True, 0).fit(train.text, train.label)


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_gigabytes():
    """Linux only. ru_maxrss would carry over the parent's peak."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def in_own_process(module, *arguments):
    """So that peak memory is each case's own. Returns the last line printed."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()[-1]
