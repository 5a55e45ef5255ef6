"""The cells that each item of a serial core's inventory takes, on each family of chips.

`python benchmarks/serial_core.py --refit` measures random cores and prints this table.
"""

# fmt: off
FAMILIES = ("ice40", "ecp5", "gowin", "xilinx7")
_TABLE = {
    "core":                  ( 10.41,   6.43,   3.81,   8.52),
    "dsp products":          (  0.34,   0.33,   0.34,   0.06),
    "logic products":        (  1.21,   1.13,   1.05,   6.90),
    "logic weights":         (  1.07,   1.00,   0.00,   6.62),
    "adders":                (  0.68,   0.64,   0.56,   0.31),
    "registers in the tree": (  0.35,   0.00,  11.69,   0.00),
    "accumulator":           (  1.60,   2.16,   2.01,   1.25),
    "counters":              (  1.32,   1.47,   1.59,   0.69),
    "stages":                (  1.47,   0.00,   0.00,   0.00),
    "layers":                (  0.84,   1.28,   2.12,   0.00),
    "pointers":              (  0.82,   2.63,   3.33,   2.51),
    "writes":                (  1.59,   1.25,   1.27,   1.05),
    "stores":                (  0.08,   0.00,   0.03,   0.30),
    "delays":                (  0.80,   0.00,   0.00,   0.00),
    "learning":              (  6.19,   6.19,   6.19,   6.19),
    "learnt weights":        (  2.76,   2.76,   2.76,   2.76),
    "clamps":                (  0.79,   0.00,   0.26,   0.10),
    "shifters":              (  0.53,   1.12,   0.82,   0.32),
    "readings":              (  1.28,   0.78,   0.74,   0.46),
    "offsets":               (  0.08,   1.94,   0.43,   1.12),
    "encodings":             (  1.48,   0.00,   0.00,   0.00),
    "tops":                  (  1.89,   3.15,   4.19,   0.27),
    "rom bits":              (  0.01,   0.00,   0.00,   0.43),
    "rom luts":              (  1.20,   1.18,   1.08,   1.18),
    "rom choices":           (  0.65,   0.48,   0.50,   0.00),
    "rams":                  (  1.01,   1.11,   1.18,   0.67),
    "block choices":         (  1.08,   1.08,   1.08,   1.08),
    "scores":                (  1.03,   0.10,   0.25,   0.00),
    "argmax":                (  2.36,   2.53,   2.24,   2.88),
    "threshold":             (  1.56,   1.56,   1.56,   1.56),
    "distance":              (  4.36,   3.32,   2.38,   3.46),
    "recall":                ( 13.14,   9.84,  18.08,  12.57),
}
# fmt: on

PRICES = {
    family: {name: row[column] for name, row in _TABLE.items()}
    for column, family in enumerate(FAMILIES)
}
