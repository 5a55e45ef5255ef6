"""The cells that each item of a serial core's inventory takes, on each family of chips.

`python benchmarks/serial_core.py --refit` measures random cores and prints this table.
"""

# fmt: off
FAMILIES = ("ice40", "ecp5", "gowin", "xilinx7")
_TABLE = {
    "core":                  ( 15.61,  15.61,  15.61,  15.61),
    "dsp products":          (  0.39,   0.39,   0.39,   0.39),
    "logic products":        (  1.18,   1.18,   1.18,   1.18),
    "logic weights":         (  1.86,   1.86,   1.86,   1.86),
    "adders":                (  0.62,   0.62,   0.62,   0.62),
    "registers in the tree": (  0.17,   0.17,   0.17,   0.17),
    "accumulator":           (  1.21,   1.21,   1.21,   1.21),
    "counters":              (  2.28,   2.28,   2.28,   2.28),
    "layers":                (  0.06,   0.06,   0.06,   0.06),
    "pointers":              (  0.74,   0.74,   0.74,   0.74),
    "writes":                (  0.29,   0.29,   0.29,   0.29),
    "delays":                (  0.18,   0.18,   0.18,   0.18),
    "learning":              (  6.99,   6.99,   6.99,   6.99),
    "learnt weights":        (  2.68,   2.68,   2.68,   2.68),
    "clamps":                (  1.43,   1.43,   1.43,   1.43),
    "shifters":              (  1.07,   1.07,   1.07,   1.07),
    "readings":              (  1.44,   1.44,   1.44,   1.44),
    "offsets":               (  0.00,   0.00,   0.00,   0.00),
    "encodings":             (  0.00,   0.00,   0.00,   0.00),
    "tops":                  (  5.29,   5.29,   5.29,   5.29),
    "rom bits":              (  1.10,   1.10,   1.10,   1.10),
    "rom logic":             (  0.19,   0.19,   0.19,   0.19),
    "rams":                  (  0.94,   0.94,   0.94,   0.94),
    "block choices":         (  1.02,   1.02,   1.02,   1.02),
    "scores":                (  0.95,   0.95,   0.95,   0.95),
    "argmax":                (  2.52,   2.52,   2.52,   2.52),
    "threshold":             (  0.46,   0.46,   0.46,   0.46),
    "distance":              (  4.07,   4.07,   4.07,   4.07),
    "recall":                (  7.35,   7.35,   7.35,   7.35),
}
# fmt: on

PRICES = {
    family: {name: row[column] for name, row in _TABLE.items()}
    for column, family in enumerate(FAMILIES)
}
