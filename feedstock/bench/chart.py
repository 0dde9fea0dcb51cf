"""Draws the charts, as SVG."""

from __future__ import annotations

import math

from .figures import Figure, by_runners
from .races import MAIN, TASKS, Race

WIDTH, HEIGHT = 640, 340
LEFT, RIGHT, TOP, BOTTOM = 60, 480, 50, 285
LINES = {"stock": ("Stock Ray", "#b3541e"), "ours": ("These packages", "#1f6fb2")}
TITLE = "Memory of all processes while PPO trains with PyTorch"
RACERS = {
    "our starting settings": "#1f6fb2",
    "Stable-Baselines3's defaults": "#b3541e",
    "Stable-Baselines3, same settings": "#6b6b6b",
}
PANEL, PANEL_GAP = 150, 55


def draw_memory(figures: list[Figure]) -> str:
    series = by_runners(figures, "PSS MB")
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


def is_point_of_a_curve(figure: Figure) -> bool:
    return " CPU s to " in figure.metric


def draw_races(figures: list[Figure]) -> str:
    title = "Return against CPU seconds: the median and the range of the seeds"
    parts = [*_canvas(title), _text(LEFT, 26, title, 'font-weight="bold"')]
    for place, race in enumerate(MAIN):
        parts += _panel(race, figures, LEFT + place * (PANEL + PANEL_GAP))
    for left, (name, colour) in zip((LEFT, 210, 410), RACERS.items(), strict=True):
        parts.append(_text(left, BOTTOM + 42, name[0].upper() + name[1:], f'fill="{colour}"'))
    return "\n".join([*parts, "</svg>\n"])


def _panel(race: Race, figures: list[Figure], left: int) -> list[str]:
    task, top = TASKS[race.task], TOP + 25
    found = {(figure.contender, figure.metric): figure for figure in figures}
    curves = {
        name: [(level, found[name, f"{race} CPU s to {level}"]) for level in task.levels()]
        for name in RACERS
    }
    longest = math.ceil(max(curve[-1][1].high for curve in curves.values()) / 10) * 10

    def x(seconds: float) -> int:
        return round(left + PANEL * seconds / longest)

    def y(level: float) -> int:
        return round(BOTTOM - (BOTTOM - top) * (level - task.start) / (task.goal - task.start))

    parts = [_text(left, top - 14, f"{race.algorithm} on {race.task}", "")]
    for level in (task.start, task.goal):
        parts.append(f'<path d="M{left} {y(level)}h{PANEL}" stroke="#ddd"/>')
        parts.append(_text(left - 6, y(level) + 4, f"{level:,}", 'text-anchor="end"'))
    for seconds in (0, longest // 2, longest):
        parts.append(_text(x(seconds), BOTTOM + 18, str(seconds), 'text-anchor="middle"'))
    for name, curve in curves.items():
        band = [f"{x(it.low)},{y(level)}" for level, it in curve]
        band += [f"{x(it.high)},{y(level)}" for level, it in reversed(curve)]
        reached = [(level, it.median) for level, it in curve if it.median < race.limit]
        line = " ".join(f"{x(seconds)},{y(level)}" for level, seconds in reached)
        colour = RACERS[name]
        parts.append(f'<polygon points="{" ".join(band)}" fill="{colour}" opacity="0.15"/>')
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
    return parts


def _canvas(title: str) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" role="img">',
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
    ]


def _text(x: int, y: int, text: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{text}</text>'


BY_MEASURE = {"env-runners": draw_memory, "time-to-learn": draw_races}
