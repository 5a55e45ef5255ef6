"""The cells that each item of a serial core's inventory takes, on each family of chips.

`python benchmarks/serial_core.py --refit` measures random cores and prints this table.
"""

# fmt: off
FAMILIES = ("ice40", "ecp5", "gowin", "xilinx7")
_TABLE = {
    "core":                  ( 15.17,  12.00,  14.17,  15.17),
    "dsp products":          (  0.25,   0.24,   0.23,   0.25),
    "logic products":        (  1.14,   1.02,   1.31,   1.14),
    "logic weights":         (  1.20,   1.09,   1.98,   1.20),
    "adders":                (  0.74,   0.68,   0.76,   0.74),
    "registers in the tree": (  0.45,   0.00,   4.25,   0.45),
    "accumulator":           (  1.91,   2.57,   1.90,   1.91),
    "counters":              (  1.42,   1.62,   1.55,   1.42),
    "stages":                (  1.36,   0.00,   0.00,   1.36),
    "layers":                (  0.95,   0.97,   2.32,   0.95),
    "pointers":              (  1.01,   2.42,   2.78,   1.01),
    "writes":                (  0.81,   0.64,   1.30,   0.81),
    "delays":                (  0.13,   0.00,   0.00,   0.13),
    "learning":              (  6.13,   6.13,   6.13,   6.13),
    "learnt weights":        (  2.72,   2.72,   2.72,   2.72),
    "clamps":                (  0.53,   0.00,   0.38,   0.53),
    "shifters":              (  0.74,   1.01,   0.53,   0.74),
    "readings":              (  1.40,   0.87,   1.10,   1.40),
    "offsets":               (  0.02,   1.64,   0.03,   0.02),
    "encodings":             (  1.28,   0.00,   0.04,   1.28),
    "tops":                  (  2.26,   2.60,   2.15,   2.26),
    "rom bits":              (  0.43,   0.42,   0.40,   0.43),
    "rom logic":             (  0.75,   0.74,   0.68,   0.75),
    "rams":                  (  1.02,   1.14,   1.09,   1.02),
    "block choices":         (  1.03,   1.03,   1.03,   1.03),
    "scores":                (  1.03,   0.11,   0.05,   1.03),
    "argmax":                (  2.61,   2.72,   4.04,   2.61),
    "threshold":             (  1.20,   1.20,   1.20,   1.20),
    "distance":              (  4.37,   3.24,   1.92,   4.37),
    "recall":                ( 12.24,  11.29,  35.21,  12.24),
}
# fmt: on

PRICES = {
    family: {name: row[column] for name, row in _TABLE.items()}
    for column, family in enumerate(FAMILIES)
}
