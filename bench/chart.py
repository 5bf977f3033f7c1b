"""Draws speed ratios as an SVG bar chart."""

from __future__ import annotations

import math
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

COLOURS = {"onnxruntime": "#2a6fbb", "openvino": "#e08a1e"}
LABELS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
LEFT, TOP, PLOT, BAR, GAP = 120, 56, 480, 13, 10


def chart(ratios: Mapping[str, Mapping[str, float]]) -> str:
    """``ratios[benchmark][peer]`` is how many times as fast as the peer Lamina was."""
    peers = list(next(iter(ratios.values())))
    row = len(peers) * BAR + GAP
    width, bottom = LEFT + PLOT + 50, TOP + row * len(ratios)
    scale = PLOT / (math.ceil(2 * max(max(x.values()) for x in ratios.values())) / 2)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {bottom + 24}")
    svg.attrib |= {"width": str(width), "font-family": "sans-serif", "font-size": "12"}

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(svg, tag, named).text = text

    add("rect", width="100%", height="100%", fill="white")
    add("text", "Lamina's speed as a multiple of each peer's", x=LEFT, y=20, font_weight="bold")
    for number, peer in enumerate(peers):
        add("rect", x=LEFT + 130 * number, y=31, width=10, height=10, fill=COLOURS[peer])
        add("text", LABELS[peer], x=LEFT + 130 * number + 15, y=40)
    for number, (name, by_peer) in enumerate(ratios.items()):
        top = TOP + row * number
        add("text", name, x=LEFT - 8, y=top + (row - GAP) // 2 + 4, text_anchor="end")
        for offset, (peer, ratio) in enumerate(by_peer.items()):
            y, length = top + BAR * offset, round(ratio * scale)
            add("rect", x=LEFT, y=y, width=length, height=BAR - 1, fill=COLOURS[peer])
            add("text", f"{ratio:.2f}", x=LEFT + length + 4, y=y + BAR - 3, font_size=11)
    parity = LEFT + round(scale)
    add("line", x1=parity, x2=parity, y1=TOP - 6, y2=bottom, stroke="black", stroke_dasharray=3)
    add("text", "same speed", x=parity, y=bottom + 14, text_anchor="middle")
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"
