"""glia.nki.report: what a kernel asks of the hardware."""

import ctypes
from dataclasses import dataclass
from typing import Any

from glia import _binding
from glia.nki import _arguments, _enums, _kernel, _native, _program
from glia.nki._native import lib

_ENGINES = {engine.name: engine.value for engine in _enums.engine}
_RATES = {
    "float32": _binding.GLIA_RATE_32,
    "16-bit": _binding.GLIA_RATE_16,
    "double-row 8-bit": _binding.GLIA_RATE_8,
    "MX": _binding.GLIA_RATE_MX,
}


@dataclass(frozen=True)
class CoreReport:
    """One core, or one program of a legacy launch grid."""

    peak_sbuf_bytes: int  # per partition, of the tiles that are live at once
    peak_sbuf_site: str | None  # an instruction at which that is reached
    peak_psum_bytes: int  # per partition, in whole banks
    peak_psum_site: str | None
    hbm_read_bytes: int
    hbm_written_bytes: int
    on_chip_dma_bytes: int
    instructions: dict[str, int]  # by engine, as run: a register loop counts each pass
    elements: dict[str, int]  # by engine: of each instruction, its largest operand
    matmul_flops: dict[str, int]  # by the kind of the inputs


@dataclass(frozen=True)
class Report:
    """Print it, or read its fields. Peaks are those of the fullest core; the rest are totals."""

    kernel: str
    target: str
    sbuf_capacity_bytes: int  # per partition
    psum_capacity_bytes: int
    cores: list[CoreReport]
    overwrites: list[str]  # as in OverwriteWarning
    lower_bound_seconds: float  # on Trainium, from published peaks; not a prediction

    @property
    def peak_sbuf_bytes(self) -> int:
        return max(core.peak_sbuf_bytes for core in self.cores)

    @property
    def peak_psum_bytes(self) -> int:
        return max(core.peak_psum_bytes for core in self.cores)

    @property
    def hbm_read_bytes(self) -> int:
        return sum(core.hbm_read_bytes for core in self.cores)

    @property
    def hbm_written_bytes(self) -> int:
        return sum(core.hbm_written_bytes for core in self.cores)

    @property
    def matmul_flops(self) -> int:
        return sum(sum(core.matmul_flops.values()) for core in self.cores)

    def __str__(self) -> str:
        sbuf = max(self.cores, key=lambda core: core.peak_sbuf_bytes)
        psum = max(self.cores, key=lambda core: core.peak_psum_bytes)
        count = len(self.cores)
        lines = [
            f"{self.kernel} for {self.target}, on {count} core{'s' * (count > 1)} (emulated)",
            *_peak("SBUF", sbuf.peak_sbuf_bytes, self.sbuf_capacity_bytes, sbuf.peak_sbuf_site),
            *_peak("PSUM", psum.peak_psum_bytes, self.psum_capacity_bytes, psum.peak_psum_site),
            f"  HBM        {self.hbm_read_bytes:,} bytes read, {self.hbm_written_bytes:,} written",
        ]
        for engine in _ENGINES:
            instructions = sum(core.instructions.get(engine, 0) for core in self.cores)
            elements = sum(core.elements.get(engine, 0) for core in self.cores)
            work = (
                f"{self.matmul_flops:,} flops" if engine == "tensor" else f"{elements:,} elements"
            )
            if instructions:
                lines.append(f"  {engine:<10} {instructions:,} instructions, {work}")
        lines += [f"  warning    {finding}" for finding in self.overwrites]
        lines.append(
            f"  On Trainium, at least {self.lower_bound_seconds * 1e6:,.1f} us: a lower bound from"
            " published peaks, not a prediction"
        )
        return "\n".join(lines)


def _peak(name: str, used: int, capacity: int, site: str | None) -> list[str]:
    line = f"  {name} peak  {used:,} of {capacity:,} bytes per partition ({used / capacity:.0%})"
    verdict = ": it does not fit, so tiles would be spilled" if used > capacity else ""
    return [line + verdict, *([f"             at {site}"] if site else [])]


def _peak_use(machine: _program.Machine, core: int, buffer: int) -> tuple[int, str | None]:
    size, site = ctypes.c_int64(), ctypes.c_char_p()
    _native.check(lib.glia_nki_peak_use(machine.build.handle, core, buffer, size, site))
    return size.value, site.value.decode(errors="replace") if site.value else None


def _by_name(numbers: dict[str, int], counts: "ctypes.Array[ctypes.c_int64]") -> dict[str, int]:
    return {name: counts[number] for name, number in numbers.items() if counts[number]}


def _core_report(machine: _program.Machine, core: int) -> CoreReport:
    work = lib.glia_nki_work(machine.handle, core)
    return CoreReport(
        *_peak_use(machine, core, _binding.GLIA_NKI_SBUF),
        *_peak_use(machine, core, _binding.GLIA_NKI_PSUM),
        work.hbm_read_bytes,
        work.hbm_written_bytes,
        work.on_chip_dma_bytes,
        _by_name(_ENGINES, work.instructions),
        _by_name(_ENGINES, work.elements),
        _by_name(_RATES, work.flops),
    )


def report(kernel: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Runs a kernel of either generation on copies of its arguments, and reports what it did."""
    launch = _kernel.jit(kernel.launched() if hasattr(kernel, "launched") else kernel).launch()
    tensors: list[Any] = []
    key = _arguments.flatten((args, kwargs), tensors, _program.is_argument)
    arrays = _arguments.each_once(lambda t: _program.private_copy(_kernel.as_array(t)), tensors)
    program = _kernel.program_for(launch, (args, kwargs), key, _program.specs_of(arrays))
    target, reports = launch.target, []

    def measure(machine: _program.Machine) -> None:
        cores = [_core_report(machine, core) for core in range(program.build.cores)]
        capacities = target.usable_sbuf_bytes, target.psum_bytes
        bound = lib.glia_nki_least_seconds(machine.handle)
        reports.append(
            Report(program.name, target.name, *capacities, cores, program.overwrites, bound)
        )

    _program.run_on_arrays(program, arrays, arrays, measure)
    return reports[0]
