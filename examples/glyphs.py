"""A 5x7 font, and noisy pictures of its characters. The other examples import it."""

import numpy as np

# Seven rows of five pixels, each row as a number in base 32.
FONT = {
    "0": "EHJLPHE", "1": "4C4444E", "2": "EH1248V", "3": "U11E11U", "4": "26AIV22", "5": "VGU11HE",
    "6": "68GUHHE", "7": "V124888", "8": "EHHEHHE", "9": "EHHF12C", "A": "4AHHVHH", "B": "UHHUHHU",
    "C": "EHGGGHE", "D": "SIHHHIS", "E": "VGGUGGV", "F": "VGGUGGG", "G": "EHGNHHF", "H": "HHHVHHH",
    "I": "E44444E", "J": "72222IC", "K": "HIKOKIH", "L": "GGGGGGV", "M": "HRLLHHH", "N": "HHPLJHH",
    "O": "EHHHHHE", "P": "UHHUGGG", "Q": "EHHHLID", "R": "UHHUKIH", "S": "FGGE11U", "T": "V444444",
    "U": "HHHHHHE", "V": "HHHHAA4", "W": "HHHLLRH", "X": "HHA4AHH", "Y": "HHA4444", "Z": "V1248GV",
}  # fmt: skip


def glyph(character):
    return np.array([[int(bit) for bit in f"{int(row, 32):05b}"] for row in FONT[character]])


def on_retina(character, rng):
    """400 photocells, with the character a little moved, turned and resized, and 5% wrong."""
    y, x = np.mgrid[:20, :20] - 9.5 + rng.uniform(-1, 1, (2, 1, 1))
    turn, size = rng.uniform(-0.1, 0.1), rng.uniform(0.92, 1.08)
    rows = np.floor((y - turn * x) / (2.4 * size) + 4.5).clip(0, 8).astype(int)
    columns = np.floor((x + turn * y) / (2.8 * size) + 3.5).clip(0, 6).astype(int)
    return np.pad(glyph(character), 1)[rows, columns].ravel() ^ (rng.random(400) < 0.05)


def show(*pictures, width):
    """Print flat pictures side by side. A NaN is a pixel that is not known."""
    for rows in zip(*(np.reshape(picture, (-1, width)) for picture in pictures), strict=True):
        print("   ".join("".join({0: ".", 1: "#"}.get(x, "?") for x in row) for row in rows))
