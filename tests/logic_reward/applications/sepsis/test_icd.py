from logic_reward.applications.diagnoses.icd import translate_to_icd9

EXPECTED = {
    # The GEM lists alternatives, and the usual code is the first, the last or neither.
    "I2510": ["41401"],
    "I10": ["4019"],
    "I129": ["40390"],
    "I509": ["4280"],
    "J449": ["496"],
    "J9601": ["51881"],
    "F329": ["311"],
    "F1010": ["30500"],
    "F05": ["2930"],
    "K861": ["5771"],
    # A combination code stands for several diagnoses.
    "R6521": ["78552", "99592"],
    "A419": ["0389", "99591"],
    "E1142": ["25060", "3572"],
    # A single code is preferred to a combination.
    "I5032": ["42832"],
    # These codes are newer than the GEM, which lists their parents.
    "E7800": ["2720"],
    "N1830": ["5853"],
    "I4819": ["42731"],
    "T83511A": ["99664"],
}


def test_translation_matches_expected_codes():
    # R402142 has no equivalent. E8490 is not an ICD-10 code, although its prefix E849 is.
    assert translate_to_icd9([*EXPECTED, "R402142", "E8490"]) == EXPECTED
