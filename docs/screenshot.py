"""Draws explorer.png from the explorer. Needs the `docs` extra and the font DejaVu Sans Mono."""

import asyncio
import os
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from tensortui.core.settings import Settings
from tensortui.tui.app import Explorer
from tensortui.tui.session import Request
from tensortui.tui.widgets.canvas import Canvas

DOCS = Path(__file__).resolve().parent
COLUMNS, LINES = 132, 37
WIDTH, HEIGHT = 12, 23  # of a cell
BACKGROUND = 22, 24, 29
COLOURS = {"red": (242, 104, 108), "green": (123, 203, 134), "cyan": (92, 194, 214)}
FONTS = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", 20) for weight in ("", "-Bold")]


def draw_cell(draw, x, y, character, style):
    ink, paper = next((COLOURS[word] for word in style if word in COLOURS), (218,) * 3), BACKGROUND
    if "dim" in style:
        ink = tuple((3 * a + 2 * b) // 5 for a, b in zip(ink, paper, strict=True))
    left, top = (x + 1) * WIDTH, y * HEIGHT + WIDTH
    if "reverse" in style:
        draw.rectangle((left, top, left + WIDTH - 1, top + HEIGHT - 1), ink)
        ink = paper
    draw.text((left, top), character, ink, FONTS["bold" in style])


async def picture():
    app = Explorer(Request(["ref", "ggml"], Settings()))
    image = Image.new("RGB", ((COLUMNS + 2) * WIDTH, LINES * HEIGHT + 2 * WIDTH), BACKGROUND)
    async with app.run_test(size=(COLUMNS, LINES)) as pilot:
        for keys in [], ["g", *"0,2,507", "enter", "shift+tab"]:
            await pilot.press(*keys)
            while set(app.session.jobs.running) - {"watch"}:
                await pilot.pause(0.2)
        for canvas in app.screen.query(Canvas):
            for y, line in enumerate(canvas.lines, canvas.region.y):
                cells = [(character, style.split()) for text, style in line for character in text]
                for x, cell in enumerate(cells, canvas.region.x):
                    draw_cell(ImageDraw.Draw(image), x, y, *cell)
    return image


if __name__ == "__main__":
    os.chdir(DOCS.parent / "sample_dumps")
    asyncio.run(picture()).quantize(64, Image.Quantize.FASTOCTREE).save(DOCS / "explorer.png")
