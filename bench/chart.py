"""Draws speed ratios as an SVG bar chart."""

from __future__ import annotations

import math
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

COLOURS = {"onnxruntime": "#2a6fbb", "openvino": "#e08a1e"}
LABELS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
LEFT, TOP, PLOT, BAR, GAP, HEADING = 120, 50, 480, 11, 6, 24
# Longer bars are cut, so that one slow peer does not flatten the others.
LONGEST = 3.0


def chart(ratios: Mapping[str, Mapping[str, Mapping[str, float]]], cpu: str) -> str:
    """``ratios[precision][benchmark][peer]`` is how many times as fast as the peer Lamina was."""
    rows = [by_peer for by_name in ratios.values() for by_peer in by_name.values()]
    peers = list(rows[0])
    row = len(peers) * BAR + GAP
    width, bottom = LEFT + PLOT + 50, TOP + row * len(rows) + HEADING * len(ratios)
    scale = PLOT / min(LONGEST, math.ceil(2 * max(max(x.values()) for x in rows)) / 2)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {bottom + 24}")
    svg.attrib |= {"width": str(width), "font-family": "sans-serif", "font-size": "12"}

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(svg, tag, named).text = text

    add("rect", width="100%", height="100%", fill="white")
    title = f"Lamina's speed as a multiple of each peer's, on {cpu}"
    add("text", title, x=LEFT, y=20, font_weight="bold")
    for number, peer in enumerate(peers):
        add("rect", x=LEFT + 130 * number, y=31, width=10, height=10, fill=COLOURS[peer])
        add("text", LABELS[peer], x=LEFT + 130 * number + 15, y=40)
    top = TOP
    for precision, by_name in ratios.items():
        add("text", precision, x=LEFT, y=top + HEADING - 7, font_weight="bold")
        top += HEADING
        for name, by_peer in by_name.items():
            add("text", name, x=LEFT - 8, y=top + (row - GAP) // 2 + 4, text_anchor="end")
            for offset, (peer, ratio) in enumerate(by_peer.items()):
                y, length = top + BAR * offset, round(min(ratio, LONGEST) * scale)
                add("rect", x=LEFT, y=y, width=length, height=BAR - 1, fill=COLOURS[peer])
                add("text", f"{ratio:.2f}", x=LEFT + length + 4, y=y + BAR - 2, font_size=10)
            top += row
    parity = LEFT + round(scale)
    add("line", x1=parity, x2=parity, y1=TOP, y2=bottom, stroke="black", stroke_dasharray=3)
    add("text", "same speed", x=parity, y=bottom + 14, text_anchor="middle")
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"
