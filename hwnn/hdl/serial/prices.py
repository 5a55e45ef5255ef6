"""The cells that each item of a serial core's inventory takes, on each family of chips.

`python benchmarks/serial_core.py --refit` measures random cores and prints this table.
"""

# fmt: off
FAMILIES = ("ice40", "ecp5", "gowin", "xilinx7")
_TABLE = {
    "core":                  ( 15.17,  12.00,  10.71,   7.43),
    "dsp products":          (  0.25,   0.24,   0.29,   0.02),
    "logic products":        (  1.14,   1.02,   0.93,   7.66),
    "logic weights":         (  1.20,   1.09,   0.00,   6.47),
    "adders":                (  0.74,   0.68,   0.64,   0.45),
    "registers in the tree": (  0.45,   0.00,  11.51,   0.00),
    "accumulator":           (  1.91,   2.57,   2.48,   1.39),
    "counters":              (  1.42,   1.62,   1.76,   0.82),
    "stages":                (  1.36,   0.00,   0.00,   0.00),
    "layers":                (  0.95,   0.97,   1.89,   0.00),
    "pointers":              (  1.01,   2.42,   3.17,   3.44),
    "writes":                (  0.81,   0.64,   0.67,   0.00),
    "delays":                (  0.13,   0.00,   0.00,   0.00),
    "learning":              (  6.13,   6.13,   6.13,   6.13),
    "learnt weights":        (  2.72,   2.72,   2.72,   2.72),
    "clamps":                (  0.53,   0.00,   0.00,   0.00),
    "shifters":              (  0.74,   1.01,   0.86,   0.23),
    "readings":              (  1.40,   0.87,   0.89,   0.69),
    "offsets":               (  0.02,   1.64,   0.13,   1.14),
    "encodings":             (  1.28,   0.00,   0.00,   0.23),
    "tops":                  (  2.26,   2.60,   3.63,   1.94),
    "rom bits":              (  0.43,   0.42,   0.18,   0.85),
    "rom logic":             (  0.75,   0.74,   0.73,   0.61),
    "rams":                  (  1.02,   1.14,   1.21,   0.63),
    "block choices":         (  1.03,   1.03,   1.03,   1.03),
    "scores":                (  1.03,   0.11,   0.26,   0.00),
    "argmax":                (  2.61,   2.72,   2.41,   1.92),
    "threshold":             (  1.20,   1.20,   1.20,   1.20),
    "distance":              (  4.37,   3.24,   2.18,   2.45),
    "recall":                ( 12.24,  11.29,  22.00,   0.00),
}
# fmt: on

PRICES = {
    family: {name: row[column] for name, row in _TABLE.items()}
    for column, family in enumerate(FAMILIES)
}
