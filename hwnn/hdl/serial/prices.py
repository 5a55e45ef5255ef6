"""The cells that each item of a serial core's inventory takes, on each family of chips.

`python benchmarks/serial_core.py --refit` measures random cores and prints this table.
"""

# fmt: off
FAMILIES = ("ice40", "ecp5", "gowin", "xilinx7")
_TABLE = {
    "core":                  ( 23.98,  18.84,  23.98,  23.98),
    "dsp products":          (  0.33,   0.33,   0.33,   0.33),
    "logic products":        (  1.24,   0.83,   1.24,   1.24),
    "logic weights":         (  1.41,   1.08,   1.41,   1.41),
    "adders":                (  0.59,   0.57,   0.59,   0.59),
    "registers in the tree": (  0.24,   0.00,   0.24,   0.24),
    "accumulator":           (  2.10,   2.49,   2.10,   2.10),
    "counters":              (  1.31,   1.69,   1.31,   1.31),
    "layers":                (  0.99,   0.63,   0.99,   0.99),
    "pointers":              (  1.13,   1.99,   1.13,   1.13),
    "writes":                (  0.47,   0.22,   0.47,   0.47),
    "delays":                (  0.09,   0.10,   0.09,   0.09),
    "learning":              (  6.40,   6.40,   6.40,   6.40),
    "learnt weights":        (  2.79,   2.79,   2.79,   2.79),
    "clamps":                (  0.96,   0.00,   0.96,   0.96),
    "shifters":              (  0.96,   1.16,   0.96,   0.96),
    "readings":              (  1.58,   0.95,   1.58,   1.58),
    "offsets":               (  0.14,   1.57,   0.14,   0.14),
    "encodings":             (  0.42,   0.00,   0.42,   0.42),
    "tops":                  (  4.36,   3.61,   4.36,   4.36),
    "rom bits":              (  1.14,   1.17,   1.14,   1.14),
    "rom logic":             (  0.39,   0.89,   0.39,   0.39),
    "rams":                  (  0.81,   1.08,   0.81,   0.81),
    "block choices":         (  1.07,   1.07,   1.07,   1.07),
    "scores":                (  0.99,   0.19,   0.99,   0.99),
    "argmax":                (  2.63,   2.72,   2.63,   2.63),
    "threshold":             (  0.78,   0.78,   0.78,   0.78),
    "distance":              (  4.39,   2.21,   4.39,   4.39),
    "recall":                ( 13.94,   6.15,  13.94,  13.94),
}
# fmt: on

PRICES = {
    family: {name: row[column] for name, row in _TABLE.items()}
    for column, family in enumerate(FAMILIES)
}
