"""Pattern association: from the picture of a digit to the segments that display it."""

from glyphs import glyph

import hwnn

LIT = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
pictures = [glyph(digit).ravel() for digit in "0123456789"]
segments = [[int(segment in lit) for segment in "abcdefg"] for lit in LIT]

model = hwnn.train(pictures, segments)
answers = model.predict(pictures)
print("".join(f"  {' _'[a]} " for a, *_ in answers))
print("".join(f" {' |'[f]}{' _'[g]}{' |'[b]}" for _, b, *_, f, g in answers))
print("".join(f" {' |'[e]}{' _'[d]}{' |'[c]}" for _, _, c, d, e, _, _ in answers))
assert answers.tolist() == segments

model.save("build/seven_segment.json")
