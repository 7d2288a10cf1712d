"""What one side of a comparison launches and costs, and which kernels of the other each of its own replaced."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from gkviewer.runtime.backend import Backend
from gkviewer.runtime.listing import KernelListing, estimate_of, listings_of
from gkviewer.runtime.run import CompiledGraph
from gkviewer.runtime.timing import Timing


@dataclass(frozen=True)
class RunProfile:
    """The launches, time and memory of one side of a comparison."""

    listings: list[KernelListing]
    timing: Timing | None
    compile_seconds: float
    peak_bytes: int = 0
    """Of all the buffers that a run holds: inputs, weights, results and planned temporaries."""
    lists_launches: bool = True
    """False for a backend whose kernels are its own. It has no estimate, and lists only what its own profile does."""

    @staticmethod
    def of(compiled: CompiledGraph, timing: Timing | None, backend: Backend) -> "RunProfile":
        """Times each launch too, if the whole was timed."""
        if compiled.executable.programs is None:
            listings = compiled.executable.profile() if timing else []
            return RunProfile(listings, timing, compiled.compile_seconds, lists_launches=False)
        launch_times = compiled.executable.time_launches() if timing else ()
        listings = listings_of(compiled.programs, backend.dialect, launch_times)
        peak_bytes = sum(sum(program.sizes) for program, _ in compiled.programs)
        return RunProfile(listings, timing, compiled.compile_seconds, peak_bytes)

    @property
    def has_kernels(self) -> bool:
        """Whether `listings` tells what ran: our launches, or the nodes of another runtime's profile."""
        return self.lists_launches or bool(self.listings)

    @property
    def kernels(self) -> int | None:
        return sum(listing.times for listing in self.listings) if self.has_kernels else None

    @property
    def time_us(self) -> float | None:
        return self.timing.median_us if self.timing else None

    @property
    def estimate_us(self) -> float | None:
        return estimate_of(self.listings) if self.lists_launches else None

    @property
    def bytes_moved(self) -> int:
        return sum(listing.bytes_moved * listing.times for listing in self.listings)

    def as_json(self, bandwidth: float | None) -> dict[str, Any]:
        launches = [
            {
                "name": listing.title,
                "schedule": listing.summary,
                "times": listing.times,
                "time_us": listing.time_us,
                "estimate_us": listing.estimate_us if self.lists_launches else None,
                "bytes": listing.bytes_moved,
                "bandwidth_share": listing.share_of(bandwidth),
            }
            for listing in self.listings
        ]
        return {
            "kernels": self.kernels,
            "time_us": self.time_us,
            "spread_us": self.timing.spread_us if self.timing else None,
            "estimate_us": self.estimate_us,
            "compile_s": self.compile_seconds,
            "bytes": self.bytes_moved if self.has_kernels else None,
            "peak_bytes": self.peak_bytes if self.lists_launches else None,
            "launches": launches,
        }


def replacements(before: RunProfile, after: RunProfile, origins: Mapping[int, Set[int]]) -> list[dict[int, float]]:
    """For each launch after: the launches before whose work it does, each with its share of that launch.

    Where several now do the work of one, they share it by their bytes. A launch that none does was removed.
    """
    launches_of: dict[int, list[int]] = defaultdict(list)
    for number, listing in enumerate(before.listings):
        for id in listing.nodes:
            launches_of[id].append(number)
    related = [
        {number for id in listing.nodes for origin in origins.get(id, (id,)) for number in launches_of[origin]}
        for listing in after.listings
    ]
    # Of a convolution's launches, the matmul stands for the matmul, and the rest for the rest.
    alike = [
        {number for number in numbers if bool(before.listings[number].flops) == bool(listing.flops)}
        for listing, numbers in zip(after.listings, related, strict=True)
    ]
    taken = set[int]().union(*alike)
    found = [sorted(own | (numbers - taken)) for own, numbers in zip(alike, related, strict=True)]
    totals: dict[int, int] = defaultdict(int)
    for listing, numbers_replaced in zip(after.listings, found, strict=True):
        for number in numbers_replaced:
            totals[number] += listing.bytes_moved
    return [
        {number: listing.bytes_moved / (totals[number] or 1) for number in replaced}
        for listing, replaced in zip(after.listings, found, strict=True)
    ]


def replaced_time(before: Sequence[KernelListing], shares: Mapping[int, float]) -> float:
    return sum((before[number].time_us or 0) * before[number].times * share for number, share in shares.items())
