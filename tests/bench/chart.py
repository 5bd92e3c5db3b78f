"""podferry, vcluster and the floor as an SVG of small bar charts."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from .comparison import Comparison, Pair, over_floor
from .stats import rounded

COLOURS = {"podferry": "#0969da", "vcluster": "#d97706", "floor": "#8c959f"}
INK, FAINT_INK = "#1f2328", "#59636e"
MARGIN, HEAD, FOOT = 24, 68, 16
COLUMNS, PANEL_WIDTH, PANEL_HEIGHT = 2, 440, 108
NAME_WIDTH, LONGEST_BAR, ROW = 64, 240, 22


@dataclass(frozen=True)
class Bar:
    name: str
    length: float
    label: str


@dataclass(frozen=True)
class Panel:
    title: str
    bars: list[Bar]


def svg(comparison: Comparison) -> str:
    panels = [panel for panel in _panels(comparison) if panel.bars]
    rows = -(-len(panels) // COLUMNS)
    width, height = 2 * MARGIN + COLUMNS * PANEL_WIDTH, HEAD + rows * PANEL_HEIGHT + FOOT
    note = "Shorter is better. Times are multiples of their run's floor: the same pods posted straight to the host."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}" role="img">',
        "<title>podferry, vcluster and the floor</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        _text(MARGIN, 32, "podferry, vcluster and the floor", 'font-size="17" font-weight="bold"'),
        _text(MARGIN, 52, note, f'fill="{FAINT_INK}"'),
    ]
    for index, panel in enumerate(panels):
        row, column = divmod(index, COLUMNS)
        lines += _draw(panel, MARGIN + column * PANEL_WIDTH, HEAD + row * PANEL_HEIGHT)
    if any(pair.is_peer_recorded for pair in (comparison.single, *comparison.bursts.values())):
        lines.append(_text(MARGIN, height - FOOT, "* Recorded earlier, not run here.", f'fill="{FAINT_INK}"'))
    return "\n".join([*lines, "</svg>\n"])


def _panels(comparison: Comparison) -> Iterator[Panel]:
    single, bursts = comparison.single, comparison.bursts
    yield _times("Create a pod, p50", single, "create_p50_ms", "ms")
    yield _times("Status back, p50", single, "status_p50_ms", "ms")
    for pods, burst in bursts.items():
        yield _times(f"{pods:,} pods Ready", burst, "ready_s", "s")
    for pods, burst in bursts.items():
        yield _amounts(f"CPU for each of {pods:,} pods", burst, "syncer_cpu_ms_per_pod", "ms")
    yield _amounts("Idle memory (RSS)", single, "idle_rss_mib", "MiB")
    for pods, burst in list(bursts.items())[-1:]:
        yield _amounts(f"Peak memory (RSS), {pods:,} pods", burst, "peak_rss_mib", "MiB")


def _times(title: str, pair: Pair, key: str, unit: str) -> Panel:
    bars = []
    for name, record in pair.syncers.items():
        ratio = over_floor(record, key)
        bars.append(Bar(name, ratio, f"{ratio:.1f}× ({rounded(record['syncer'][key])} {unit})"))
    if first := pair.ours or pair.peer:
        bars.append(Bar("floor", 1, f"1× ({rounded(first['floor'][key])} {unit})"))
    return Panel(title, bars)


def _amounts(title: str, pair: Pair, key: str, unit: str) -> Panel:
    amounts = {name: record["syncer"][key] for name, record in pair.syncers.items()}
    return Panel(title, [Bar(name, amount, f"{rounded(amount)} {unit}") for name, amount in amounts.items()])


def _draw(panel: Panel, left: int, top: int) -> Iterator[str]:
    yield _text(left, top + 18, panel.title, 'font-weight="bold"')
    longest = max(bar.length for bar in panel.bars) or 1
    for row, bar in enumerate(panel.bars):
        x, y, width = left + NAME_WIDTH, top + 28 + row * ROW, max(1, round(LONGEST_BAR * bar.length / longest))
        name, _, remark = bar.name.partition(" ")
        yield _text(left, y + 12, name + ("*" if remark else ""), f'fill="{FAINT_INK}"')
        yield f'<rect x="{x}" y="{y}" width="{width}" height="16" rx="2" fill="{COLOURS[name]}"/>'
        yield _text(x + width + 6, y + 12, bar.label, f'fill="{INK}"')


def _text(x: int, y: int, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text, quote=False)}</text>'
