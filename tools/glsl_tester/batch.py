"""Builds many cases with few processes. Starting glslc or a Vulkan driver costs far more than a small shader does."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from glsl_case import Dispatch, Draw, Host, sources

# A driver that spends longer on one batch has hung.
DRIVER_CPU_SECONDS = 120


class Batch:
    """The SPIR-V of some cases, and a running vkhost for each way in which they need one."""

    def __init__(self, cases: Sequence[Dispatch | Draw]) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.vkhosts: dict[str, subprocess.Popen[str]] = {}
        # The name of each source's file, by its text.
        self.files = {
            text: f"{index}-{name}" for index, case in enumerate(cases) for name, text in sources(case).items()
        }
        for text, name in self.files.items():
            (self.folder / name).write_text(text)
        subprocess.run(["glslc", "--target-env=vulkan1.2", "-c", *self.files.values()], cwd=self.folder, check=True)

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, *exception: object) -> None:
        for vkhost in self.vkhosts.values():
            vkhost.communicate()
        shutil.rmtree(self.folder)

    def stage(self, case: Dispatch | Draw) -> Host:
        return BatchedHost(case, self)


class BatchedHost(Host):
    def __init__(self, case: Dispatch | Draw, batch: Batch) -> None:
        self.batch = batch
        super().__init__(case, Path(tempfile.mkdtemp(dir=batch.folder)))

    def compile_glsl(self, name: str) -> None:
        compiled = self.batch.files[sources(self.case)[name]]
        shutil.copy(self.batch.folder / f"{compiled}.spv", self.folder / f"{name}.spv")

    def execute(self, command: list[str], env: dict[str, str]) -> str:
        open_device, *rest = self.commands
        lines = [f"case {self.folder}", *rest, "end"]
        key = repr((command, env, open_device))
        if key not in self.batch.vkhosts:
            limited = ["prlimit", f"--cpu={DRIVER_CPU_SECONDS}", *command]
            pipe = subprocess.PIPE
            self.batch.vkhosts[key] = subprocess.Popen(
                limited, stdin=pipe, stdout=pipe, text=True, env=os.environ | env
            )
            lines.insert(0, open_device)

        vkhost = self.batch.vkhosts[key]
        assert vkhost.stdin and vkhost.stdout
        print(*lines, sep="\n", file=vkhost.stdin, flush=True)
        output = ""
        for line in vkhost.stdout:
            if line == "end\n":
                return output
            output += line
        # The driver has crashed on this case. The next one starts it anew.
        del self.batch.vkhosts[key]
        vkhost.communicate()
        raise RuntimeError(f"vkhost {command[1]} ended with status {vkhost.returncode}")
