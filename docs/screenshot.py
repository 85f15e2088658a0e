"""Draws the explorer's screen as a PNG. Needs the `docs` extra and the font DejaVu Sans Mono.

Without arguments it makes explorer.png: the first screen on the samples.
"""

import argparse
import asyncio
import os
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from tensortui.core.settings import Settings
from tensortui.tui.app import Explorer
from tensortui.tui.session import ExploreRequest

DOCS = Path(__file__).resolve().parent
WIDTH, HEIGHT = 12, 23  # of a cell
FONTS = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", 20) for weight in ("", "-Bold")]
COLOURS = "background", "text", "red", "green", "cyan", "yellow", "magenta"
THEMES = {
    "dark": ("#16181d", "#dadada", "#f2686c", "#7bcb86", "#5cc2d6", "#e5b567", "#d48be0"),
    "light": ("#ffffff", "#222222", "#cd3131", "#107c10", "#0580a0", "#947400", "#bc05bc"),
    "none": ("#16181d", *["#dadada"] * 6),
}


async def screen(paths, size, keys=()):
    app = Explorer(ExploreRequest(paths, Settings()))
    async with app.run_test(size=size) as pilot:
        for key in None, *keys:
            await pilot.press(*filter(None, [key]))
            for _ in range(2):
                await pilot.pause(0.15)
                while set(app.session.jobs.running) - {"watch"}:
                    await pilot.pause(0.1)
        return app.main.canvas.lines


def picture(lines, theme):
    colours = dict(zip(COLOURS, THEMES[theme], strict=True))
    rows = [[(char, style.split()) for text, style in line for char in text] for line in lines]
    size = (len(rows[0]) + 2) * WIDTH, len(rows) * HEIGHT + 2 * WIDTH
    image = Image.new("RGB", size, colours["background"])
    draw = ImageDraw.Draw(image, "RGBA")
    for y, row in enumerate(rows):
        for x, (char, style) in enumerate(row):
            ink = next((colours[word] for word in style[::-1] if word in colours), colours["text"])
            left, top = (x + 1) * WIDTH, y * HEIGHT + WIDTH
            cell = left, top, left + WIDTH - 1, top + HEIGHT - 1
            if "reverse" in style:
                draw.rectangle(cell, ink)
                ink = colours["background"]
            draw.text((left, top), char, ink, FONTS["bold" in style])
            if "underline" in style:
                draw.line((left, cell[3], cell[2], cell[3]), ink)
            if "dim" in style:
                draw.rectangle(cell, colours["background"] + "66")
    return image


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--size", nargs=2, type=int, default=(140, 38))
    parser.add_argument("--theme", choices=THEMES, default="dark")
    parser.add_argument("--keys", nargs="*", default=[])
    parser.add_argument("--out", type=Path, default=DOCS / "explorer.png")
    args = parser.parse_args()
    out = args.out.resolve()
    if not args.paths:
        os.chdir(DOCS.parent / "sample_dumps")
    lines = asyncio.run(screen(args.paths or ["ref", "ggml"], tuple(args.size), args.keys))
    picture(lines, args.theme).quantize(128, Image.Quantize.FASTOCTREE).save(out)
