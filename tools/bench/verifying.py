"""How long `verify` takes over a draw of a game's size. A test does the timing, since only tests have a wrong pass."""

import json

from harness import CORES, Report, Row, Settings, output_of, pinned, say

TARGET_SECONDS = 30
TEST = "debug::tests::large::time_pbr_at_1080p"
CASES = {"right_seconds": "", "wrong_seconds": ", to naming a wrong pass"}


def measure(settings: Settings) -> Report:
    say("timing verify")
    with pinned(len(CORES)):
        output_of("cargo", "test", "--release", "--lib", "--no-run")
    printed = output_of("cargo", "test", "--release", "--lib", "--", "--ignored", "--exact", "--nocapture", TEST)
    times = json.loads(next(line for line in printed.splitlines() if line.startswith("{")))
    target = f"under {TARGET_SECONDS} s"
    return Report(
        [
            Row(f"`verify` of `pbr` at 1920 × 1080{case}", f"{times[key]:.1f} s", target, times[key] < TARGET_SECONDS)
            for key, case in CASES.items()
        ]
    )
