"""Draws the charts, as SVG."""

from __future__ import annotations

import math

from .figures import Figure, by_runners

WIDTH, HEIGHT = 640, 340
LEFT, RIGHT, TOP, BOTTOM = 60, 480, 50, 285
LINES = {"stock": ("Stock Ray", "#b3541e"), "ours": ("These packages", "#1f6fb2")}
TITLE = "Memory of all processes while PPO trains with PyTorch"


def draw(figures: list[Figure]) -> str:
    series = by_runners([f for f in figures if f.measure == "env-runners"], "PSS MB")
    most_runners = max(max(values) for values in series.values())
    top = math.ceil(max(max(values.values()) for values in series.values()) / 1000) * 1000

    def x(runners: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * runners / most_runners)

    def y(megabytes: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * megabytes / top)

    parts = [
        *_canvas(TITLE),
        _text(LEFT, 26, f"{TITLE}, in MB", 'font-weight="bold"'),
        _text((LEFT + RIGHT) // 2, BOTTOM + 42, "Env runners", 'text-anchor="middle"'),
    ]
    for megabytes in range(0, top + 1, 1000):
        parts.append(f'<path d="M{LEFT} {y(megabytes)}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, y(megabytes) + 4, f"{megabytes:,}", 'text-anchor="end"'))
    for runners in range(most_runners + 1):
        parts.append(_text(x(runners), BOTTOM + 20, str(runners), 'text-anchor="middle"'))
    for name, (label, colour) in LINES.items():
        measured = sorted(series[name].items())
        points = [(x(runners), y(megabytes)) for runners, megabytes in measured]
        joined = " ".join(f"{a},{b}" for a, b in points)
        parts.append(
            f'<polyline points="{joined}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts += [f'<circle cx="{a}" cy="{b}" r="4" fill="{colour}"/>' for a, b in points]
        caption = f"{label}: {measured[-1][1]:,.0f}"
        parts.append(_text(RIGHT + 10, points[-1][1] + 4, caption, f'fill="{colour}"'))
    return "\n".join([*parts, "</svg>\n"])


def draw_learning(figures: list[Figure]) -> str:
    """A panel for each algorithm, with the median of the seeds and a band for their range."""
    title = "Return on CartPole against env steps: median and range of the seeds"
    curves: dict[str, dict[str, list[Figure]]] = {}
    for figure in (f for f in figures if f.measure == "learning"):
        curves.setdefault(figure.metric.split()[0], {}).setdefault(figure.contender, []).append(
            figure
        )
    parts = [*_canvas(title), _text(LEFT, 26, title, 'font-weight="bold"')]
    width = (WIDTH - LEFT) // len(curves)

    def y(value: float) -> int:
        return round(BOTTOM - 20 - value)

    for value in range(0, 201, 50):
        parts.append(f'<path d="M{LEFT} {y(value)}H{WIDTH - 20}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, y(value) + 4, str(value), 'text-anchor="end"'))
    for panel, (algorithm, sides) in enumerate(curves.items()):
        left, steps = LEFT + panel * width, int(sides["ours"][-1].metric.split()[-1])
        parts.append(_text(left, BOTTOM, f"{algorithm}, to {steps:,}", ""))
        for name, (_, colour) in LINES.items():
            at = [
                (left + i * (width - 25) // (len(sides[name]) - 1), f)
                for i, f in enumerate(sides[name])
            ]
            band = [f"{x},{y(f.low)}" for x, f in at] + [f"{x},{y(f.high)}" for x, f in at[::-1]]
            line = " ".join(f"{x},{y(f.median)}" for x, f in at)
            parts.append(f'<polygon points="{" ".join(band)}" fill="{colour}" opacity="0.15"/>')
            parts.append(
                f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
            )
    for place, (label, colour) in enumerate(LINES.values()):
        parts.append(_text(LEFT + place * width, BOTTOM + 35, label, f'fill="{colour}"'))
    return "\n".join([*parts, "</svg>\n"])


def _canvas(title: str) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" role="img">',
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
    ]


def _text(x: int, y: int, text: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{text}</text>'
