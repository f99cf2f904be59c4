"""How long a simulated mall's week takes to train, and a look-up to answer, each beside a peer."""

import time
from datetime import timedelta

import numpy as np
from polars import col
from sklearn.neighbors import KNeighborsClassifier

from doorstep import indoor
from doorstep.indoor.live.playback import Playback
from doorstep.indoor.tracks import read_trajectories
from doorstep.simulate.mall import simulate_mall


def timed(work, *arguments, **options):
    started = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - started


mall, simulating_s = timed(simulate_mall, layout=101, seed=1)
model, training_s = timed(indoor.train, mall.history, mall.merchants, mall.trajectories)
_, correcting_s = timed(model.correct, mall.history, mall.trajectories)
print(f"Training {training_s:.1f} s with imports, {training_s / simulating_s:.1f} times the simulation of the week")
print(f"Correcting {correcting_s:.1f} s")

start = mall.truth["arrivals"]["entered_at"].quantile(0.88)
fixes = mall.trajectories.filter(col("recorded_at") > start - timedelta(hours=1))
playback = Playback(model, mall.history, read_trajectories(fixes), start.timestamp())
playback.locator.warm_up()
times_s = {"Place indoors, after a new fix": [], "Place indoors, asked again": [], "Ranking of all at work": []}
fresh_s, again_s, ranking_s = times_s.values()
for after_s in range(0, 1800, 21):
    now = playback.until(start.timestamp() + after_s)
    for courier in playback.locator.memory.at_work(now.timestamp()):
        place, spent_s = timed(playback.locator.place, courier, now)
        if place.merchant_id:
            fresh_s.append(spent_s)
            again_s.append(timed(playback.locator.place, courier, now)[1])
    ranked, spent_s = timed(playback.locator.rank, "M010", now)
    ranking_s.append(spent_s)

survey, scans = (mall.truth[name]["signal_dbm"].to_numpy().astype(np.float32) for name in ("survey", "scans"))
voters = KNeighborsClassifier(7, weights="distance").fit(survey, mall.truth["survey"]["merchant_id"].to_numpy())
peer_s = np.median([timed(voters.predict, scan[None])[1] for scan in scans[:300]])
print(f"One fingerprint look-up in scikit-learn: {peer_s * 1000:.2f} ms. {len(ranked)} couriers are at work.")
for name, spent_s in times_s.items():
    median_ms, slow_ms = np.quantile(spent_s, [0.5, 0.99]) * 1000
    print(f"{name}: median {median_ms:.2f} ms, p99 {slow_ms:.2f} ms; {np.median(spent_s) / peer_s:.2f} of the peer")
