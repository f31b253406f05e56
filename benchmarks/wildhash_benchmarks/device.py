"""The state of the device under test: its clock, heat and memory. What it does not tell is None."""

import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from wildhash.index import kernel
from wildhash_benchmarks import hardware

SYS = Path("/sys")
_PI_FLAGS = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")
_PI_SINCE_BOOT = 16  # bits further up, the same flags say what has happened at any time


def describe() -> dict[str, object]:
    governors = sorted(set(_values("devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor")))
    return {
        "device": text(SYS / "firmware/devicetree/base/model") or text(SYS / "class/dmi/id/product_name"),
        **hardware.describe("numpy", "onnxruntime"),
        "kernel": f"{platform.system()} {platform.release()}",
        "scan_kernel": kernel(),
        "governor": ", ".join(governors) or None,
    }


def condition() -> dict[str, object]:
    """What changes during a run: the hottest sensor, and any throttling."""
    degrees = [int(value) / 1000 for value in _values("class/thermal/thermal_zone*/temp")]
    return {"celsius": max((one for one in degrees if 0 < one < 150), default=None), "throttling": _throttling()}


def free_bytes() -> int:
    """What can be used without swapping."""
    return _kilobytes(Path("/proc/meminfo"), "MemAvailable") or hardware.memory_bytes() // 2


def peak_bytes() -> int | None:
    """This process's largest resident size. `getrusage` would count its parent's too."""
    return _kilobytes(Path("/proc/self/status"), "VmHWM")


def text(path: Path) -> str | None:
    try:
        return path.read_text().strip("\0\n ") or None
    except OSError:
        return None


def _values(pattern: str) -> list[str]:
    return [value for path in sorted(SYS.glob(pattern)) if (value := text(path))]


def _kilobytes(path: Path, field: str) -> int | None:
    found = re.search(rf"^{field}:\s*(\d+) kB", text(path) or "", re.MULTILINE)
    return 1024 * int(found[1]) if found else None


def _throttling() -> str | None:
    if (flags := _pi_flags()) is not None:
        now = [name for bit, name in enumerate(_PI_FLAGS) if flags >> bit & 1]
        past = [name for bit, name in enumerate(_PI_FLAGS, _PI_SINCE_BOOT) if flags >> bit & 1 and name not in now]
        return ", ".join(now + [f"{name} earlier" for name in past]) or "none"
    if counts := _values("devices/system/cpu/cpu[0-9]*/thermal_throttle/core_throttle_count"):
        return f"{total} times since boot" if (total := sum(map(int, counts))) else "none"
    return None


def _pi_flags() -> int | None:
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        answer = subprocess.run(["vcgencmd", "get_throttled"], capture_output=True, text=True, check=True, timeout=5)
        return int(answer.stdout.partition("=")[2], 16)
    flags = text(SYS / "devices/platform/soc/soc:firmware/get_throttled")
    return int(flags, 16) if flags else None
