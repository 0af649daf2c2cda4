"""The MIMIC item ids of fluids and vasopressors. Ids below 220000 belong to CareVue."""

# CareVue has one item for each typed spelling, so these are selected by their labels in D_ITEMS.
FLUID_BOLUSES = (
    # Saline
    *(40850, 40865, 41237, 41371, 41380, 41392, 41428, 41467, 41490, 41695, 42548, 42749, 42844),
    *(44053, 44263, 44426, 44440, 44491, 44633, 44741, 44894, 44983, 45079, 45480, 45989, 46314),
    # Lactated Ringer's
    *(41322, 44110, 44184, 44521, 44815, 46781),
    # Plasma-Lyte
    44431,
    # A bolus whose label names no fluid
    *(40423, 41356, 41491, 41896, 42297, 42453, 42639, 43986, 44126, 44160, 44200, 45073, 46400),
)
# Isotonic crystalloids. Hypotonic fluids and totals from outside the ICU are not resuscitation in
# the window where they are charted.
FLUIDS = (
    *(225158, 220954, 30018, 30190, 30352, 41913),  # 0.9% saline
    *(225825, 220964, 30060, 30160),  # 0.9% saline with dextrose
    *(225828, 220953, 220955, 220956, 30021, 44367),  # Ringer's
    *(225827, 220967, 220968, 30061, 30159),  # Ringer's with dextrose
    *(221208, 44031, 44102, 44430, 44442, 44902, 45856, 46090, 46300, 46617, 46792),  # Plasma-Lyte
    *(42383, 43819, 45137, 45155),  # Replacement of losses
    *FLUID_BOLUSES,
)

# These two vasopressin items store their rate in the amount column, and the reverse.
SWAPPED_RATE_ITEMS = (42273, 42802)
VASOPRESSORS = (
    *(221906, 30047, 30120),  # Norepinephrine
    *(221289, 229617, 30044, 30119, 30309),  # Epinephrine
    *(221749, 229630, 229631, 229632, 30127, 30128),  # Phenylephrine
    *(222315, 30051, *SWAPPED_RATE_ITEMS),  # Vasopressin
    *(221662, 30043, 30307),  # Dopamine
    *(229709, 229764),  # Angiotensin II
)
