"""The colours and widths that all figures share."""

INK, MUTED, FAINT, GRID = "#1c2430", "#5f6b7a", "#c9d0d9", "#e9ecf0"
ACCENT, BETTER, WORSE = "#1f5fa8", "#1b7f6b", "#c4502b"
# Memory is warm and compute is blue; a structural stall is the darker of its pair.
COLOURS = {
    "base": "#2f8f6f",
    "mem_struct": "#a8431f",
    "mem_data": "#f0a05a",
    "sync": "#9272c2",
    "com_struct": "#1f4e8c",
    "com_data": "#74b0e0",
    "control": "#d9c04a",
    "idle": "#d5dae1",
    "unexplained": "#7d8590",
}
FULL_INCHES, HALF_INCHES = 9.6, 4.6


def lighter(colour: str, share: float) -> str:
    return "#" + bytes(round(x + share * (255 - x)) for x in bytes.fromhex(colour[1:])).hex()


def ink_on(ground: str) -> str:
    red, green, blue = bytes.fromhex(ground[1:])
    return "white" if 0.3 * red + 0.59 * green + 0.11 * blue < 143 else INK
