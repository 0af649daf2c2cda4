import pandas as pd

from logic_reward.applications.diagnoses.reader import read_visits


def build_table(*patients):
    """Build a table from texts such as "a b | c", where bars separate a patient's visits."""
    rows = [
        (patient, visit, code)
        for patient, text in enumerate(patients)
        for visit, codes in enumerate(text.split("|"))
        for code in codes.split()
    ]
    return pd.DataFrame(rows, columns=["patient", "visit", "code"])


def read_table(table, **options):
    return read_visits(table, patient="patient", visit="visit", code="code", **options)


def build_visits(*patients):
    return read_table(build_table(*patients))


def format_visits(visits):
    """Return the texts that `build_table` accepts."""
    rows = [
        " ".join(visits.codes[c] for c in row.nonzero()[0]) for row in visits.code_matrix.toarray()
    ]
    spans = zip(visits.ends, visits.lengths, strict=True)
    return [" | ".join(rows[end - length : end]) for end, length in spans]
